# Fuzzing; docs/fuzzing.md describes it.

FUZZ_SECONDS ?= 600
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_PARTS := $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/harness.o
SEEDED := $(FUZZ_NAMES:%=$(BUILD)/tests/fuzz_%)
FUZZERS := $(FUZZ_NAMES:%=$(BUILD)/fuzz-%)

.PHONY: fuzz fuzz-build fuzzers

# make test runs each target as a unit test, on fixed changes to its seeds.
units: $(SEEDED)
$(SEEDED): $(BUILD)/tests/fuzz_%: $(FUZZ_PARTS) \
		$(call objects,tests/fuzz/seeded.c tests/unit/support.c) $(BUILD)/libmuster.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $^ $(LIBS) -lcmocka -o $@

fuzzers: $(FUZZERS)
$(FUZZERS): $(BUILD)/fuzz-%: $(FUZZ_PARTS) $(BUILD)/libmuster.a
	$(CC) $(ALL_CFLAGS) -fsanitize=fuzzer $(ALL_LDFLAGS) $^ $(LIBS) -o $@

fuzz-build:
	$(MAKE) BUILD=$(FUZZ_BUILD) CC=clang CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' fuzzers

fuzz: $(addprefix fuzz/,$(or $(ONLY),$(FUZZ_NAMES)))
fuzz/%: fuzz-build
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	@$(FUZZ_BUILD)/fuzz-$* -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=25 -close_fd_mask=2 \
		-artifact_prefix=$(FUZZ_BUILD)/$*- $(FUZZ_BUILD)/corpus/$* tests/fuzz/seeds/$* \
		>$(FUZZ_BUILD)/$*.log 2>&1 || { tail -n 60 $(FUZZ_BUILD)/$*.log; exit 1; }
	@echo "fuzz $*: clean. $$(grep '^Done' $(FUZZ_BUILD)/$*.log)"
