# Runs that are too long for make test. docs/reliability.md describes them.
.PHONY: matrix chaos

matrix: all
	scripts/matrix

chaos: all
	scripts/chaos $(if $(SEED),--seed $(SEED))

# The plugin for a root tree's Slurm. Only the plugin is tied to a release, and only by its headers.
# It is renamed into place, since a running test may copy it at any time.
LAB_CACHE := $(or $(MUSTER_LAB_CACHE),/var/cache/muster-lab)
$(BUILD)/trees/%/prep_muster.so: $(LAB_CACHE)/%/.complete $(PLUGIN_SOURCES) \
		$(wildcard providers/slurm/plugin/*.h) $(BUILD)/libmuster.a
	@mkdir -p $(@D)/include
	@ln -sfn $(LAB_CACHE)/$*/usr/include/slurm $(@D)/include/slurm
	$(CC) -isystem $(@D)/include $(ALL_CPPFLAGS) $(ALL_CFLAGS) -shared $(ALL_LDFLAGS) \
		-Wl,-z,nodelete,--exclude-libs,ALL $(filter %.c %.a,$^) -ldl -o $@.$$$$ && mv $@.$$$$ $@

# Where the machine has a Slurm of its own, the lab runs Debian's from this tree.
all: $(if $(wildcard $(LAB_CACHE)/bookworm/.complete),$(BUILD)/trees/bookworm/prep_muster.so)
