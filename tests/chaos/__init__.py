"""The seeded run of jobs and faults behind make chaos. docs/reliability.md describes it."""
