//! The lines that the user has entered while loom was busy.

use std::cell::RefCell;
use std::collections::VecDeque;

#[derive(Clone, Debug)]
pub struct QueuedLine {
    pub text: String,
    /// It is left to the read loop, since it may be a command or follows one.
    pub waits_for_turn: bool,
}

#[derive(Debug, Default)]
pub struct SteeringQueue(RefCell<VecDeque<QueuedLine>>);

impl SteeringQueue {
    pub fn push(&self, line: QueuedLine) {
        self.0.borrow_mut().push_back(line);
    }

    pub fn list_lines(&self) -> Vec<QueuedLine> {
        self.0.borrow().iter().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// Removes the oldest line that a running turn may send to the model.
    pub fn take_message(&self) -> Option<String> {
        let mut lines = self.0.borrow_mut();
        let index = lines.iter().position(|line| !line.waits_for_turn)?;
        Some(lines.remove(index)?.text)
    }

    pub fn take_oldest(&self) -> Option<String> {
        Some(self.0.borrow_mut().pop_front()?.text)
    }

    pub fn take_newest(&self) -> Option<String> {
        Some(self.0.borrow_mut().pop_back()?.text)
    }
}
