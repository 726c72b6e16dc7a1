# The load generator of the scale benchmarks.

$(BUILD)/load: $(call objects,tests/load/load.c) $(BUILD)/libmuster.a
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

bench-programs test-programs: $(BUILD)/load
