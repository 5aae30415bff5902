using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

[assembly: DisableRuntimeMarshalling]

namespace Keel.Interop;

// The functions of keel/keel.h. An object is a plain pointer where the caller has to hold it for longer than
// the call, because the result is borrowed from it.
internal static unsafe partial class Native
{
    private const string Library = "keel";

    // The host keeps the text per thread, so this must directly follow the call.
    public static void Check(ErrorCode code)
    {
        if (code != ErrorCode.Ok)
        {
            throw LastError(code);
        }
    }

    public static KeelException LastError(ErrorCode code) => new(code, Text(keel_last_error()));

    public static string Text(byte* utf8) => Marshal.PtrToStringUTF8((nint)utf8) ?? "";

    [LibraryImport(Library)]
    public static partial byte* keel_version();
    [LibraryImport(Library)]
    public static partial byte* keel_last_error();
    [LibraryImport(Library)]
    public static partial byte* keel_dtype_name(TensorElementType type);
    [LibraryImport(Library)]
    public static partial int keel_dtype_bits(TensorElementType type);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_space_parse(byte* text, RawSpace* space);

    [LibraryImport(Library)]
    public static partial ErrorCode keel_value_create(
        TensorElementType type, long* dims, int rank, out nint value);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_value_wrap(
        RawTensor* tensor, delegate* unmanaged<nint, void> release, nint user, out nint value);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_value_create_container(
        OnnxValueType kind, nint* items, nuint count, out nint value);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_value_from_proto(
        byte* bytes, nuint size, OnnxValueType kind, out nint value);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_value_to_proto(
        ValueHandle value, byte* name, delegate* unmanaged<void*, byte*, nuint, void> write, void* user);
    [LibraryImport(Library)]
    public static partial void keel_value_retain(nint value);
    [LibraryImport(Library)]
    public static partial void keel_value_release(nint value);
    [LibraryImport(Library)]
    public static partial RawTensor* keel_value_view(ValueHandle value);
    [LibraryImport(Library)]
    public static partial RawTensor* keel_value_outline(nint value);
    [LibraryImport(Library)]
    public static partial nuint keel_value_item_count(ValueHandle container);
    [LibraryImport(Library)]
    public static partial nint keel_value_item(nint container, nuint index);

    [LibraryImport(Library)]
    public static partial ErrorCode keel_options_create(nint original, out OptionsHandle options);
    [LibraryImport(Library)]
    public static partial void keel_options_release(nint options);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_options_add_provider(OptionsHandle options, byte* provider);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_options_set_provider_option(
        OptionsHandle options, byte* key, byte* value);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_options_add_plugin_path(OptionsHandle options, byte* folder);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_options_set_threads(OptionsHandle options, int threads);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_options_set_fallback(OptionsHandle options, int enabled);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_options_set_fusion(OptionsHandle options, int enabled);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_deployment_load(byte* path, out nint deployment);
    [LibraryImport(Library)]
    public static partial void keel_deployment_release(nint deployment);
    [LibraryImport(Library)]
    public static partial nuint keel_deployment_model_count(nint deployment);
    [LibraryImport(Library)]
    public static partial RawDeployedModel* keel_deployment_model(nint deployment, nuint index);

    [LibraryImport(Library)]
    public static partial ErrorCode keel_runtime_create(OptionsHandle options, out RuntimeHandle runtime);
    [LibraryImport(Library)]
    public static partial void keel_runtime_release(nint runtime);
    [LibraryImport(Library)]
    public static partial byte* keel_runtime_provider(nint runtime, nuint index);
    [LibraryImport(Library)]
    public static partial byte* keel_runtime_allocator_name(nint runtime, nuint index);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_runtime_allocator(
        RuntimeHandle runtime, byte* name, out AllocatorHandle allocator);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_runtime_copy(nint runtime, ValueHandle from, ValueHandle to, nint stream);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_runtime_get_transfers(
        RuntimeHandle runtime, delegate* unmanaged<void*, byte*, byte*, long, long, void> report, void* user);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_runtime_create_stream(
        RuntimeHandle runtime, RawSpace* space, out nint stream);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_runtime_synchronize(nint runtime, RawSpace* space, nint stream);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_runtime_destroy_stream(nint runtime, RawSpace* space, nint stream);

    [LibraryImport(Library)]
    public static partial void keel_allocator_release(nint allocator);
    [LibraryImport(Library)]
    public static partial RawSpace* keel_allocator_space(AllocatorHandle allocator);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_allocator_allocate(
        AllocatorHandle allocator, nuint bytes, out nint memory);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_allocator_free(nint allocator, nint memory);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_allocator_create_value(
        AllocatorHandle allocator, TensorElementType type, long* dims, int rank, out nint value);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_allocator_get_stats(
        AllocatorHandle allocator, delegate* unmanaged<void*, byte*, long, void> report, void* user);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_allocator_reset_peak(AllocatorHandle allocator);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_allocator_trim(AllocatorHandle allocator);

    [LibraryImport(Library)]
    public static partial ErrorCode keel_session_create(
        byte* path, OptionsHandle options, out SessionHandle session);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_session_create_from_bytes(
        byte* bytes, nuint size, OptionsHandle options, out SessionHandle session);
    [LibraryImport(Library)]
    public static partial void keel_session_release(nint session);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_session_runtime(SessionHandle session, out RuntimeHandle runtime);
    [LibraryImport(Library)]
    public static partial nuint keel_session_io_count(SessionHandle session, Role role);
    [LibraryImport(Library)]
    public static partial RawIo* keel_session_io(SessionHandle session, Role role, nuint index);
    [LibraryImport(Library)]
    public static partial RawMetadata* keel_session_metadata(SessionHandle session);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_session_run(
        SessionHandle session, RawRunOptions* options, nint* inputNames, nint* inputs, nuint inputCount,
        nint* outputNames, nint* outputs, nuint outputCount);

    [LibraryImport(Library)]
    public static partial ErrorCode keel_binding_create(SessionHandle session, out BindingHandle binding);
    [LibraryImport(Library)]
    public static partial void keel_binding_release(nint binding);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_binding_bind_input(BindingHandle binding, byte* name, ValueHandle value);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_binding_bind_output(BindingHandle binding, byte* name, ValueHandle value);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_binding_bind_output_to_space(
        BindingHandle binding, byte* name, RawSpace* space);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_binding_clear(BindingHandle binding, Role role);
    [LibraryImport(Library)]
    public static partial nuint keel_binding_count(nint binding, Role role);
    [LibraryImport(Library)]
    public static partial byte* keel_binding_name(nint binding, Role role, nuint index);
    [LibraryImport(Library)]
    public static partial nint keel_binding_value(nint binding, Role role, nuint index);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_binding_set_stream(BindingHandle binding, RawSpace* space, nint stream);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_binding_clear_stream(BindingHandle binding);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_binding_run(BindingHandle binding, RawRunOptions* options);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_binding_synchronize(BindingHandle binding);

    [LibraryImport(Library)]
    public static partial ErrorCode keel_op_create(
        RuntimeHandle runtime, RawOpDescription* description, out OpHandle op);
    [LibraryImport(Library)]
    public static partial void keel_op_release(nint op);
    [LibraryImport(Library)]
    public static partial byte* keel_op_provider(OpHandle op);
    [LibraryImport(Library)]
    public static partial ErrorCode keel_op_invoke(
        OpHandle op, nint* inputs, nuint inputCount, nint* outputs, nuint outputCount);
}
