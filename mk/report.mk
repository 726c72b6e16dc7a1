test-programs bench-programs: $(BUILD)/tools/fill-store

$(BUILD)/tools/fill-store: $(BUILD)/obj/tests/tools/fill_store.o $(BUILD)/libmuster.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $^ $(LIBS) -o $@
