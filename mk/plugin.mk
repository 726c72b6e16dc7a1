# The plugin's own code under ThreadSanitizer, in a program that plays slurmctld and the hub.
$(BUILD)/tests/test_plugin: tests/plugin/test_plugin.c $(PLUGIN_SOURCES) agent/proto/gate.c agent/io/clock.c \
		agent/base/base.c agent/base/buffer.c $(wildcard providers/slurm/plugin/*.h) agent/proto/gate.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -O1 -fsanitize=thread -rdynamic $(filter %.c,$^) -lcmocka -ldl -o $@

test-programs: $(BUILD)/tests/test_plugin
