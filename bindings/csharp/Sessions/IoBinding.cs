using Keel.Interop;
using static Keel.Interop.Native;

namespace Keel;

/// <summary>Inputs and outputs that stay bound from run to run. A warm run allocates nothing.</summary>
/// <remarks>
/// A wrong name, type or size fails when it is bound. Binding a name again replaces its value, and keeps its place
/// in the order. Calls from several threads take turns, so give each thread a binding of its own.
/// </remarks>
public sealed unsafe class IoBinding : IDisposable
{
    private readonly BindingHandle _handle;
    private readonly Lock _turn = new();

    internal IoBinding(InferenceSession session)
    {
        Check(keel_binding_create(session.Handle, out _handle));
        Session = session;
    }

    internal InferenceSession Session { get; }

    /// <summary>Each run reads the value's memory anew, in whatever space it is.</summary>
    public void BindInput(string name, Value value) => Bind(&keel_binding_bind_input, name, value);

    /// <summary>Each run writes into the value's memory, which may also be bound as an input.</summary>
    public void BindOutput(string name, Value value) => Bind(&keel_binding_bind_output, name, value);

    /// <summary>
    /// Each run leaves a new value in the space, of whatever shape it produced. A result that the caller still
    /// holds is never overwritten.
    /// </summary>
    public void BindOutputToDevice(string name, MemoryInfo memoryInfo)
    {
        ArgumentNullException.ThrowIfNull(memoryInfo);
        using var call = Call.Begin();
        using var turn = _turn.EnterScope();
        Check(keel_binding_bind_output_to_space(_handle, call.Name(name), call.Copy(memoryInfo.Space)));
    }

    /// <summary>Unbinds all inputs.</summary>
    public void ClearBoundInputs() => Clear(Role.Input);

    /// <summary>Unbinds all outputs.</summary>
    public void ClearBoundOutputs() => Clear(Role.Output);

    /// <summary>The bound inputs, in binding order.</summary>
    public string[] GetInputNames() => Names(Role.Input);

    /// <summary>The bound outputs, in binding order.</summary>
    public string[] GetOutputNames() => Names(Role.Output);

    /// <summary>New references to the bound inputs, in binding order.</summary>
    public IDisposableReadOnlyCollection<Value> GetInputValues() => Values(Role.Input);

    /// <summary>New references to the bound outputs, in binding order.</summary>
    /// <exception cref="InvalidOperationException">An output is bound to a device, and no run has made it.</exception>
    public IDisposableReadOnlyCollection<Value> GetOutputValues() => Values(Role.Output);

    /// <summary>
    /// Runs queue their work on this stream, and do not wait for it unless an output goes to another space.
    /// Null goes back to Keel's own streams, with runs that have finished on return.
    /// </summary>
    /// <remarks>It first waits for what was queued on another stream. The binding keeps its stream alive.</remarks>
    public void SetStream(DeviceStream? stream)
    {
        using var call = Call.Begin();
        using var turn = _turn.EnterScope();
        call.Hold(_handle);
        Check(stream is null
            ? keel_binding_clear_stream(_handle)
            : keel_binding_set_stream(_handle, call.Copy(stream.Info.Space), call.Hold(stream.Handle)));
        _handle.ReplaceStream(stream is null ? default : new Lease(stream.Handle));
    }

    /// <summary>Runs the model on what is bound.</summary>
    public void Run(RunOptions? runOptions = null)
    {
        using var turn = _turn.EnterScope();
        fixed (int* flag = &RunOptions.FlagOf(runOptions))
        {
            var options = RunOptions.ToNative(runOptions, flag);
            RunOptions.Check(runOptions, keel_binding_run(_handle, &options));
        }
    }

    /// <summary>Waits for everything that this binding has queued, and reports a failure in it.</summary>
    public void SynchronizeBoundOutputs()
    {
        using var turn = _turn.EnterScope();
        Check(keel_binding_synchronize(_handle));
    }

    /// <summary>The same as <see cref="SynchronizeBoundOutputs"/>: afterwards no run is reading the inputs.</summary>
    public void SynchronizeBoundInputs() => SynchronizeBoundOutputs();

    /// <summary>Waits for queued work, and gives up the bound values.</summary>
    public void Dispose() => _handle.Dispose();

    private void Bind(delegate*<BindingHandle, byte*, ValueHandle, ErrorCode> bind, string name, Value value)
    {
        ArgumentNullException.ThrowIfNull(value);
        using var call = Call.Begin();
        using var turn = _turn.EnterScope();
        Check(bind(_handle, call.Name(name), value.Handle));
    }

    private void Clear(Role role)
    {
        using var turn = _turn.EnterScope();
        Check(keel_binding_clear(_handle, role));
    }

    private string[] Names(Role role)
    {
        using var turn = _turn.EnterScope();
        using var binding = new Lease(_handle);
        var names = new string[keel_binding_count(binding.Pointer, role)];
        for (var i = 0; i < names.Length; ++i)
        {
            names[i] = Text(keel_binding_name(binding.Pointer, role, (nuint)i));
        }
        return names;
    }

    private ValueList Values(Role role)
    {
        using var turn = _turn.EnterScope();
        using var binding = new Lease(_handle);
        var borrowed = new nint[keel_binding_count(binding.Pointer, role)];
        for (var i = 0; i < borrowed.Length; ++i)
        {
            borrowed[i] = keel_binding_value(binding.Pointer, role, (nuint)i);
            if (borrowed[i] == 0)
            {
                throw new InvalidOperationException($"Output '{Names(role)[i]}' has no value until a run succeeds.");
            }
        }
        return new ValueList(Array.ConvertAll(borrowed, Value.Share));
    }
}
