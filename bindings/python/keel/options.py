"""ONNX Runtime's options. Those that only tune or log are accepted; unknown ones are errors."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from fnmatch import fnmatchcase

from keel import _native
from keel.errors import InvalidArgument, Unsupported
from keel.providers import Provider, add_providers


class GraphOptimizationLevel(IntEnum):
    """ORT_DISABLE_ALL switches fusion off. The other levels are alike."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_NO_FALLBACK = "session.disable_cpu_ep_fallback"
_SESSION_ENTRIES = [
    _NO_FALLBACK,
    "session.int??_op.*",
    "session.intra_op_thread_affinities",
    "session.force_spinning_stop",
    "session.dynamic_block_base",
    "session.disable_prepacking",
    "session.prepack.enable_parallel",
    "session.use_env_allocators",
    "session.use_device_allocator_for_initializers",
    "session.external_data_loader.*",
    "session.use_ort_model_bytes_*",
    "session.disable_quant_qdq",
    "session.disable_double_qdq_remover",
    "session.qdqisint8allowed",
    "session.disable_aot_function_inlining",
    "session.graph_optimizations_loop_level",
    "session.debug_layout_transformation",
    "session.record_ep_graph_assignment_info",
    "session.x64quantprecision",  # asks for exact products, which Keel's always are
    "optimization.disable_specified_optimizers",
    "optimization.constant_folding_max_output_size_in_bytes",
    "mlas.disable_kleidiai",
]
_RUN_ENTRIES = [
    "memory.enable_memory_arena_shrinkage",
    "disable_synchronize_execution_providers",
    "gpu_graph_id",
]


def _add_entry(entries: dict[str, str], known: list[str], key: str, value: str) -> None:
    if not any(fnmatchcase(key, pattern) for pattern in known):
        raise InvalidArgument(f"unknown configuration entry '{key}'; Keel accepts {', '.join(known)}")
    entries[key] = value


def _get_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgument(f"the configuration entry '{key}' has not been added")
    return entries[key]


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    """0 means the processors that affinity and cgroup quotas allow."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_profiling: bool = False
    """Records every kernel of every run, until InferenceSession.end_profiling."""
    profile_file_prefix: str = "keel_profile_"
    optimized_model_filepath: str = ""
    """Must stay empty."""

    plugin_paths: list[str | os.PathLike[str]] = field(default_factory=list)
    """More folders in which to look for providers."""
    fallback: bool = True
    """If false, a node that the named providers refuse is an error, and does not go to the CPU."""

    # These have no effect.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        _add_entry(self._entries, _SESSION_ENTRIES, key, value)

    def get_session_config_entry(self, key: str) -> str:
        return _get_entry(self._entries, key)

    def add_free_dimension_override_by_name(self, dim_name: str, dim_value: int) -> None:
        """Has no effect: Keel plans for each shape that it meets."""

    def add_free_dimension_override_by_denotation(self, dim_denotation: str, dim_value: int) -> None:
        """Has no effect: Keel plans for each shape that it meets."""

    def _apply(self, native: _native.Options, providers: Sequence[Provider]) -> _native.Options:
        """Changes only what differs from the defaults, since `native` may come from a deployment."""
        if self.optimized_model_filepath:
            raise Unsupported("optimized_model_filepath: Keel writes no optimised model; load the original")
        if self.intra_op_num_threads:
            native.set_threads(self.intra_op_num_threads)
        if GraphOptimizationLevel(self.graph_optimization_level) is GraphOptimizationLevel.ORT_DISABLE_ALL:
            native.set_fusion(False)
        if not self.fallback or self._entries.get(_NO_FALLBACK) == "1":
            native.set_fallback(False)
        if isinstance(self.plugin_paths, str):
            raise InvalidArgument("plugin_paths must be a list of folders")
        for folder in self.plugin_paths:
            native.add_plugin_path(os.fspath(folder))
        add_providers(native, providers)
        return native


class RunOptions(_native.Terminator):
    """Setting `terminate` stops the runs that use these options, and fails later ones until it is unset.

    `timeout` is how many seconds each run may last, above 0, or None for no limit.
    """

    __slots__ = (
        "_entries",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[str, str] = {}
        # These have no effect.
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        _add_entry(self._entries, _RUN_ENTRIES, key, value)

    def get_run_config_entry(self, key: str) -> str:
        return _get_entry(self._entries, key)


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: Keel reports problems as exceptions."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect: Keel reports problems as exceptions."""


def enable_telemetry_events() -> None:
    """Has no effect: Keel has no telemetry."""


def disable_telemetry_events() -> None:
    """Has no effect: Keel has no telemetry."""
