// Waits at the end of calls that Rust names in different ways.
use std::collections::BTreeMap;
use std::io::BufRead;

mod till {
    pub trait Open {
        fn open(&self) -> usize;
    }

    pub struct Till<T>(pub T);

    impl<T: Copy + Into<usize>> Open for Till<T> {
        #[inline(always)]
        fn open(&self) -> usize {
            super::wait_for_customer() + self.0.into() // @open
        }
    }
}

#[inline(never)]
fn wait_for_customer() -> usize {
    println!("ready");
    let mut counts = BTreeMap::new();
    let mut line = String::new();
    std::io::stdin().lock().read_line(&mut line).unwrap(); // @wait_for_customer
    for word in line.split_whitespace() {
        *counts.entry(word.to_lowercase()).or_insert(0) += 1;
    }
    counts.len()
}

#[inline(never)]
fn serve(coins: u8) -> usize {
    use till::Open;
    till::Till(coins).open() * 2 // @serve
}

fn main() {
    println!("{}", serve(std::env::args().count() as u8)); // @main
}
