# Lets the end-to-end tests make the hub's calls of Slurm one by one.

$(BUILD)/ask-slurm: $(call objects,tests/tools/ask_slurm.c) $(BUILD)/libmuster.a
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

test-programs: $(BUILD)/ask-slurm
