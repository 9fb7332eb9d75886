SERVE_OBJECT := $(call objects,tests/bench/serve.c)
$(BUILD)/bin/bench-step $(BUILD)/bin/probe: $(SERVE_OBJECT)
-include $(SERVE_OBJECT:.o=.d)
