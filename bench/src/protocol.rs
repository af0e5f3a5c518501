//! The contender's side of the line protocol described in `driver/process.py`.

use std::collections::HashMap;
use std::{io, panic, process};

pub type Metrics = Vec<(&'static str, f64)>;
pub type Rows = Vec<(&'static str, fn(&Request) -> Metrics)>;

pub struct Request<'line> {
    row: &'line str,
    params: HashMap<&'line str, &'line str>,
}

impl<'line> Request<'line> {
    fn parse(line: &'line str) -> Self {
        let mut words = line.split_whitespace();
        let row = words.next().unwrap_or_default();
        let params = words.map(|word| word.split_once('=').expect("a parameter is name=value"));
        Self { row, params: params.collect() }
    }

    pub fn text(&self, name: &str) -> &str {
        self.params.get(name).unwrap_or_else(|| panic!("missing parameter {name}"))
    }

    pub fn number(&self, name: &str) -> usize {
        self.text(name).parse().unwrap_or_else(|_| panic!("{name} is not a number"))
    }
}

fn read_line() -> Option<String> {
    io::stdin().lines().next().map(|line| line.expect("stdin is readable"))
}

/// Has the driver measure this process, so that the method is the same in every language.
pub(crate) fn probe(quantity: &str) -> f64 {
    println!("probe {quantity}");
    read_line().and_then(|answer| answer.parse().ok()).expect("the driver answers a probe")
}

/// Answers requests until stdin closes. A panic on any thread is a failed measurement.
pub fn serve(families: &[Rows]) {
    panic::set_hook(Box::new(|panic| {
        println!("error {}", panic.to_string().replace('\n', " "));
        process::exit(1);
    }));
    let rows: HashMap<_, _> = families.iter().flatten().copied().collect();
    while let Some(line) = read_line() {
        let request = Request::parse(&line);
        let row = rows.get(request.row).unwrap_or_else(|| panic!("unknown row {}", request.row));
        let metrics: Vec<_> =
            row(&request).iter().map(|(name, value)| format!("{name}={value}")).collect();
        println!("ok {}", metrics.join(" "));
    }
}
