//! Takes measurements, and prints them as Markdown tables.

use std::time::{Duration, Instant};

pub fn to_milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// In milliseconds.
pub fn measure_time<T>(task: impl FnOnce() -> T) -> f64 {
    let start_time = Instant::now();
    task();
    to_milliseconds(start_time.elapsed())
}

pub fn compute_median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn measure_median(runs: usize, run: impl FnMut() -> f64) -> f64 {
    compute_median(std::iter::repeat_with(run).take(runs))
}

pub fn format_number(value: f64) -> String {
    let decimals = usize::from(value < 20.0) + usize::from(value < 1.0);
    format!("{value:.decimals$}")
}

pub fn print_header(cells: &[&str]) {
    println!(
        "| {} |\n|{}",
        cells.join(" | "),
        " --- |".repeat(cells.len())
    );
}

pub fn print_row(name: &str, cells: impl IntoIterator<Item = String>) {
    println!(
        "| {name} | {} |",
        cells.into_iter().collect::<Vec<_>>().join(" | ")
    );
}

/// A line of `/proc/PID/status`, such as `VmHWM`, as a number.
pub fn read_process_status(pid: u32, key: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(key))
        .unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}
