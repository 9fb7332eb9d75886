PROBE_OBJECTS := $(call objects,tests/probe/*.c)

$(BUILD)/bin/probe: $(PROBE_OBJECTS) $(filter-out %/runner/main.o,$(RUNNER_OBJECTS)) $(RUN_OBJECTS)
	@mkdir -p $(@D)
	@echo "  link    $@"; $(LINK)

test-programs: $(BUILD)/bin/probe

-include $(PROBE_OBJECTS:.o=.d)
