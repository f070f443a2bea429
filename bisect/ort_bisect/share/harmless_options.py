"""The options and variables whose values may be shared. Any other could be a key, whatever it is called."""

import re

from ort_common.devices import DEVICES


def _under(prefix: str, names: str) -> set[str]:
    return {prefix + name for name in names.split()}


_HARMLESS = {
    *(option for device in DEVICES.values() for option in (*device.stream_options, *device.kernel_options)),
    *(option for device in DEVICES.values() for choices in device.operator_options.values() for option in choices),
    *_under(
        "",
        """api disabled_optimizers threads io_binding callers reload_every
        intra_op_num_threads inter_op_num_threads execution_mode execution_order
        graph_optimization_level enable_cpu_mem_arena enable_mem_pattern enable_mem_reuse use_deterministic_compute
        device_id has_user_compute_stream gpu_mem_limit use_arena enable_cuda_graph
        tunable_op_enable tunable_op_tuning_enable tunable_op_max_tuning_duration_ms
        enable_skip_layer_norm_strict_mode sdpa_kernel device_type precision
        num_of_threads num_streams""",
    ),
    *_under(
        "trt_",
        """max_partition_iterations min_subgraph_size max_workspace_size fp16_enable bf16_enable int8_enable
        int8_use_native_calibration_table dla_enable dla_core dump_subgraphs engine_cache_enable
        weight_stripped_engine_enable engine_decryption_enable force_sequential_engine_build
        layer_norm_fp32_fallback timing_cache_enable force_timing_cache
        detailed_build_log build_heuristics_enable sparsity_enable auxiliary_streams
        tactic_sources profile_min_shapes profile_max_shapes profile_opt_shapes cuda_graph_enable
        ep_context_embed_mode dump_ep_context_model engine_hw_compatible op_types_to_exclude""",
    ),
    *_under(
        "session.",
        """intra_op.allow_spinning intra_op.spin_backoff_max intra_op.spin_duration_us intra_op_thread_affinities
        inter_op.allow_spinning inter_op.spin_backoff_max inter_op.spin_duration_us force_spinning_stop
        dynamic_block_base allow_released_opsets_only disable_aot_function_inlining disable_cpu_ep_fallback
        disable_double_qdq_remover disable_prepacking disable_qdq_constant_folding disable_quant_qdq
        enable_dq_matmulnbits_fusion enable_quant_qdq_cleanup graph_optimizations_loop_level load_model_format
        prepack.enable_parallel qdq_matmulnbits_accuracy_level qdq_matmulnbits_block_size qdqisint8allowed
        set_denormal_as_zero strict_shape_type_inference use_device_allocator_for_initializers use_env_allocators
        use_ort_model_bytes_directly use_ort_model_bytes_for_initializers x64quantprecision""",
    ),
    *_under(
        "optimization.",
        """constant_folding_max_output_size_in_bytes disable_specified_optimizers enable_cast_chain_elimination
        enable_gelu_approximation minimal_build_optimizations""",
    ),
    *_under("mlas.", "disable_kleidiai enable_gemm_fastmath_arm64_bfloat16 qnbit.force_fp32 use_lut_gemm"),
    *_under("ep.", "context_enable context_embed_mode"),
    "memory.enable_memory_arena_shrinkage",
    *_under(
        "env.",
        """OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS NUMEXPR_NUM_THREADS OMP_WAIT_POLICY OMP_PROC_BIND
        OMP_DYNAMIC NVIDIA_TF32_OVERRIDE CUDA_LAUNCH_BLOCKING CUDA_MODULE_LOADING ORT_DISABLE_FLASH_ATTENTION
        ORT_DISABLE_FUSED_ATTENTION ORT_DISABLE_MEMORY_EFFICIENT_ATTENTION ORT_TENSORRT_FP16_ENABLE""",
    ),
}
_PLAIN_VALUE = re.compile(r"[\w.,;:+-]{0,500}", re.ASCII)
_MEASURED_FACT = re.compile(r"machine|gpu|driver|cpus|python|numpy|library\.\w+")


def is_harmless(option: str, value: object) -> bool:
    """Whether the value may be shared. `option` may start with its provider, or be a variable as `env.NAME`."""
    name = re.sub(r"^\w+ExecutionProvider\.", "", option)
    return value == "" or (name in _HARMLESS and bool(_PLAIN_VALUE.fullmatch(str(value))))


def is_harmless_setting(key: str, value: str, stages: list[str]) -> bool:
    """The same for a profile's settings, whose keys may start with a stage."""
    options = [key, *(key.removeprefix(f"{stage}.") for stage in stages)]
    return bool(_MEASURED_FACT.fullmatch(key)) or any(is_harmless(option, value) for option in options)
