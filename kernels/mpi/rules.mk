# The MPI plugin, built wherever Open MPI is found. Only several ranks on CPUs need it.
MPI_LIBS := $(call package_flags,--libs ompi-c)
MPI_INCLUDES := $(patsubst -I%,-isystem %,$(call package_flags,--cflags ompi-c))

ifneq ($(MPI_LIBS),)
PLUGINS += $(BUILD)/lib/ddrun/mpi.so

$(BUILD)/lib/ddrun/mpi.so: kernels/mpi/plugin.c kernels/mpi/plugin.h kernels/tensor.h
	@mkdir -p $(@D)
	@echo "  link    $@"; $(CC) $(SOURCE_FLAGS) $(MPI_INCLUDES) $(WARNINGS) $(CFLAGS) \
		$(EXTRA_FLAGS) -shared -fPIC -fvisibility=hidden $(LDFLAGS) $< $(MPI_LIBS) -o $@
endif
