$(BUILD)/obj/runner/report/page.o: runner/report/page.css runner/report/page.js
