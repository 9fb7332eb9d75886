/* Stands between ddrun and the real cuDNN, so that ddrun's own planning code builds real plans
 * with no GPU: where ddrun passes a handle, cuDNN gets the device described by $CUDNN_DEVICE_JSON.
 * Prints the notes of each plan that is built. Nothing can be run. */
#include <cudnn.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The other functions come from the real library, to which this one is linked. */
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static cudnnBackendDescriptor_t device, latest_config;

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    static char json[4096];
    FILE *file = fopen(getenv("CUDNN_DEVICE_JSON"), "r");
    if (!file)
        return CUDNN_STATUS_BAD_PARAM;
    size_t length = fread(json, 1, sizeof json - 1, file);
    fclose(file);
    *handle = (cudnnHandle_t)json;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device);
    REAL(cudnnBackendSetAttribute)
    (device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, (int64_t)length + 1, json);
    return REAL(cudnnBackendFinalize)(device);
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    return cudnnBackendDestroyDescriptor(device);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements)
{
    __typeof__(cudnnBackendSetAttribute) *set = REAL(cudnnBackendSetAttribute);
    if (attributeName == CUDNN_ATTR_OPERATIONGRAPH_HANDLE)
        return CUDNN_STATUS_SUCCESS;
    if (attributeName == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
        return set(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                   1, &device);
    if (attributeName == CUDNN_ATTR_ENGINEHEUR_MODE)
        set(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
            &device);
    if (attributeName == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
        memcpy(&latest_config, arrayOfElements, sizeof latest_config);
    return set(descriptor, attributeName, attributeType, elementCount, arrayOfElements);
}

static void print_plan(void)
{
    cudnnBackendDescriptor_t engine;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
    cudnnBackendGetAttribute(latest_config, CUDNN_ATTR_ENGINECFG_ENGINE,
                             CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine);
    cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                             CUDNN_NUMERICAL_NOTE_TYPE_COUNT, &count, notes);
    fputs("plan:", stderr);
    for (int64_t i = 0; i < count; i++)
        fputs(notes[i] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE        ? " tensor-core"
              : notes[i] == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ? " nondeterministic"
                                                                  : "",
              stderr);
    fputc('\n', stderr);
    cudnnBackendDestroyDescriptor(engine);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor)
{
    cudnnStatus_t status = REAL(cudnnBackendFinalize)(descriptor);
    if (latest_config && status == CUDNN_STATUS_SUCCESS)
        print_plan();
    latest_config = NULL;
    return status;
}
