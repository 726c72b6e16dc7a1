"""One benchmark a file, each with run(quick) that returns a list of lab.bench.Table. scripts/bench finds them."""
