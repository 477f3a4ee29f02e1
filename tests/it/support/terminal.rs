//! A program in a pseudo-terminal, and its screen.

use super::{Project, Server, wait_until};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Command;
use std::sync::{Arc, Mutex};

/// Tall enough that nothing scrolls away.
const ROWS: u16 = 400;

pub struct Terminal {
    _master: Box<dyn MasterPty + Send>,
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    output: Arc<Mutex<Vec<u8>>>,
    columns: u16,
    /// What is expected next must come after this much output.
    seen: usize,
}

impl Project {
    /// loom at its first prompt.
    pub fn open_terminal(&self, server: &Server, arguments: &[&str]) -> Terminal {
        let mut terminal = Terminal::start(&self.build_loom_command(server, arguments), 120);
        terminal.expect("❯");
        terminal
    }
}

impl Terminal {
    pub fn start(command: &Command, columns: u16) -> Self {
        let pair = portable_pty::native_pty_system()
            .openpty(PtySize {
                rows: ROWS,
                cols: columns,
                ..PtySize::default()
            })
            .unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        command
            .get_envs()
            .for_each(|(name, value)| builder.env(name, value.unwrap_or_default()));
        let child = pair.slave.spawn_command(builder).unwrap();
        let mut reader = pair.master.try_clone_reader().unwrap();
        let output = Arc::<Mutex<Vec<u8>>>::default();
        let collected = Arc::clone(&output);
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                collected.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self {
            keyboard: pair.master.take_writer().unwrap(),
            _master: pair.master,
            child,
            output,
            columns,
            seen: 0,
        }
    }

    pub fn press_keys(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Enters a line at the prompt, and waits until the editor has returned it.
    #[track_caller]
    pub fn enter_line(&mut self, line: &str) -> &mut Self {
        self.press_keys(&format!("{line}\r")).expect("\x1b[?2004l")
    }

    /// Enters a line and waits for the next prompt.
    #[track_caller]
    pub fn run_line(&mut self, line: &str) -> &mut Self {
        self.enter_line(line).expect("❯")
    }

    /// Waits for a question and answers it.
    #[track_caller]
    pub fn answer_question(&mut self, answer: &str) -> &mut Self {
        self.expect("›").press_keys(&format!("{answer}\r"))
    }

    /// Waits for `text` in the output that comes after what was last expected.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let mut from = self.seen;
        let found = || {
            let output = self.output.lock().unwrap();
            let index = memchr::memmem::find(&output[from..], text.as_bytes());
            from = index.map_or(output.len().saturating_sub(text.len()).max(from), |at| {
                from + at + text.len()
            });
            index.is_some()
        };
        wait_until(found, || {
            format!("{text:?} on this screen:\n{}", self.screen())
        });
        self.seen = from;
        self
    }

    #[track_caller]
    pub fn wait_for_screen(&mut self, text: &str) -> &mut Self {
        wait_until(
            || self.screen().contains(text),
            || format!("{text:?} on this screen:\n{}", self.screen()),
        );
        self
    }

    pub fn raw_output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    /// The output after what was last expected.
    pub fn unread_output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()[self.seen..]).into_owned()
    }

    pub fn emulate_screen(&self) -> vt100::Screen {
        let [rows, columns] = [ROWS, self.columns].map(|size| NonZeroU16::new(size).unwrap());
        let mut parser = vt100::Parser::new(rows, columns, 0);
        parser.process(self.raw_output().as_bytes());
        parser.screen().clone()
    }

    pub fn screen(&self) -> String {
        self.emulate_screen().contents()
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn send_signal(&self, name: &str) {
        Command::new("bash")
            .args(["-c", &format!("kill -{name} {}", self.pid())])
            .status()
            .unwrap();
    }

    pub fn wait_for_exit(&mut self) -> u32 {
        let mut status = None;
        wait_until(
            || {
                status = self.child.try_wait().unwrap();
                status.is_some()
            },
            || "the program's exit".into(),
        );
        status.unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
