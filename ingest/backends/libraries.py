"""The library that registers each of ExecuTorch's backends with the runtime."""

#: By a backend's id: its CMake target, and the option that builds it.
BACKEND_LIBRARIES = {
    "XnnpackBackend": ("xnnpack_backend", "EXECUTORCH_BUILD_XNNPACK"),
    "QnnBackend": ("qnn_executorch_backend", "EXECUTORCH_BUILD_QNN"),
    "VulkanBackend": ("vulkan_backend", "EXECUTORCH_BUILD_VULKAN"),
    "CoreMLBackend": ("coremldelegate", "EXECUTORCH_BUILD_COREML"),
    "MPSBackend": ("mpsdelegate", "EXECUTORCH_BUILD_MPS"),
    "MetalBackend": ("metal_backend", "EXECUTORCH_BUILD_METAL"),
    "MLXBackend": ("mlxdelegate", "EXECUTORCH_BUILD_MLX"),
    "CudaBackend": ("aoti_cuda_backend", "EXECUTORCH_BUILD_CUDA"),
    "EthosUBackend": ("executorch_delegate_ethos_u", "EXECUTORCH_BUILD_ARM_BAREMETAL"),
    "VgfBackend": ("vgf_backend", "EXECUTORCH_BUILD_VGF"),
    "NeutronBackend": ("executorch_delegate_neutron", "EXECUTORCH_BUILD_NXP_NEUTRON"),
    "NeuropilotBackend": ("neuron_backend", "EXECUTORCH_BUILD_NEURON"),
    "OpenvinoBackend": ("openvino_backend", "EXECUTORCH_BUILD_OPENVINO"),
    "EnnBackend": ("enn_backend", "EXECUTORCH_BUILD_ENN"),
}
#: Its blobs are for a reference model or a compiler, and no runtime executes them.
WITHOUT_RUNTIME = ("TOSABackend",)
