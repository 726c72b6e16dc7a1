# Runs that are too long for make test. docs/reliability.md describes them.
.PHONY: matrix chaos

matrix: all
	scripts/matrix

chaos: all
	scripts/chaos $(if $(SEED),--seed $(SEED))
