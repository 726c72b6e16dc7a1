"""What benchmarks share with the tests that keep it working."""
