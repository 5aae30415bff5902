using Keel.Interop;
using static Keel.Interop.Native;

namespace Keel;

/// <summary>A loaded model. Any number of threads may run it at once.</summary>
public sealed unsafe class InferenceSession : IDisposable
{
    /// <summary>Loads an ONNX file, which is not needed afterwards.</summary>
    public InferenceSession(string modelPath, SessionOptions? options = null) : this(Load(modelPath, options))
    {
    }

    /// <summary>Loads a model without external weights from bytes, which are not needed afterwards.</summary>
    public InferenceSession(ReadOnlySpan<byte> model, SessionOptions? options = null) : this(Load(model, options))
    {
    }

    /// <summary>Loads a model of a <see cref="Deployment"/>, with the options that the deployment gives it.</summary>
    public InferenceSession(DeployedModel model)
        : this(Load((model ?? throw new ArgumentNullException(nameof(model))).Path, model.Options))
    {
    }

    private InferenceSession(SessionHandle handle)
    {
        Handle = handle;
        Runtime = new Runtime(handle);
        ModelMetadata = new ModelMetadata(keel_session_metadata(handle));
        (InputNames, InputMetadata) = Describe(Role.Input);
        (OutputNames, OutputMetadata) = Describe(Role.Output);
        (_, OverridableInitializerMetadata) = Describe(Role.OptionalInput);
    }

    /// <summary>The inputs that every run needs, in the model's order.</summary>
    public IReadOnlyList<string> InputNames { get; }

    /// <summary>The outputs, in the model's order.</summary>
    public IReadOnlyList<string> OutputNames { get; }

    /// <summary>The inputs' types and shapes.</summary>
    public IReadOnlyDictionary<string, NodeMetadata> InputMetadata { get; }

    /// <summary>The outputs' types and shapes.</summary>
    public IReadOnlyDictionary<string, NodeMetadata> OutputMetadata { get; }

    /// <summary>Inputs with a default in the file, which a run may override.</summary>
    public IReadOnlyDictionary<string, NodeMetadata> OverridableInitializerMetadata { get; }

    /// <summary>What the file says about itself.</summary>
    public ModelMetadata ModelMetadata { get; }

    /// <summary>The session's providers, allocators, copies and streams. The session disposes it.</summary>
    public Runtime Runtime { get; }

    internal SessionHandle Handle { get; }

    /// <summary>Runs the model on inputs in any memory space.</summary>
    /// <returns>All its outputs, in host memory and in the order of <see cref="OutputNames"/>.</returns>
    public IDisposableReadOnlyCollection<Value> Run(IReadOnlyDictionary<string, Value> inputs) =>
        Run(null, inputs, OutputNames);

    /// <summary>Runs the model on inputs in any memory space.</summary>
    /// <returns>The named outputs, in host memory.</returns>
    public IDisposableReadOnlyCollection<Value> Run(
        RunOptions? runOptions, IReadOnlyDictionary<string, Value> inputs, IReadOnlyCollection<string> outputNames)
    {
        ArgumentNullException.ThrowIfNull(inputs);
        return Run(runOptions, inputs.Keys, inputs.Values, inputs.Count, outputNames);
    }

    /// <inheritdoc cref="Run(RunOptions, IReadOnlyDictionary{string, Value}, IReadOnlyCollection{string})"/>
    public IDisposableReadOnlyCollection<Value> Run(
        RunOptions? runOptions, IReadOnlyCollection<string> inputNames, IReadOnlyCollection<Value> inputValues,
        IReadOnlyCollection<string> outputNames) =>
        Run(runOptions, inputNames, inputValues, PairCount(inputNames, inputValues), outputNames);

    /// <summary>Runs the model, and writes the named outputs into the caller's tensors.</summary>
    /// <remarks>To do that again and again, an <see cref="IoBinding"/> is faster.</remarks>
    public void Run(
        RunOptions? runOptions, IReadOnlyCollection<string> inputNames, IReadOnlyCollection<Value> inputValues,
        IReadOnlyCollection<string> outputNames, IReadOnlyCollection<Value> outputValues)
    {
        PairCount(inputNames, inputValues);
        PairCount(outputNames, outputValues);
        using var binding = CreateIoBinding();
        foreach (var (name, value) in inputNames.Zip(inputValues))
        {
            binding.BindInput(name, value);
        }
        foreach (var (name, value) in outputNames.Zip(outputValues))
        {
            binding.BindOutput(name, value);
        }
        binding.Run(runOptions);
    }

    /// <summary>A binding with nothing bound yet. It keeps the model loaded.</summary>
    public IoBinding CreateIoBinding() => new(this);

    /// <summary>The same as <see cref="IoBinding.Run"/>, for one of this session's bindings.</summary>
    public void RunWithBinding(RunOptions? runOptions, IoBinding ioBinding)
    {
        ArgumentNullException.ThrowIfNull(ioBinding);
        if (ioBinding.Session != this)
        {
            throw new ArgumentException("The binding belongs to another session.", nameof(ioBinding));
        }
        ioBinding.Run(runOptions);
    }

    /// <summary>Runs one of this session's bindings.</summary>
    /// <returns>Its <see cref="IoBinding.GetOutputValues"/>.</returns>
    public IDisposableReadOnlyCollection<Value> RunWithBoundResults(RunOptions? runOptions, IoBinding ioBinding)
    {
        RunWithBinding(runOptions, ioBinding);
        return ioBinding.GetOutputValues();
    }

    /// <summary>
    /// Gives up this reference. Runs in progress finish, and bindings, allocators and results stay valid.
    /// </summary>
    public void Dispose()
    {
        Runtime.Dispose();
        Handle.Dispose();
    }

    private static SessionHandle Load(string modelPath, SessionOptions? options)
    {
        using var native = SessionOptions.ToNative(options);
        return Load(modelPath, native);
    }

    private static SessionHandle Load(string modelPath, OptionsHandle options)
    {
        using var call = Call.Begin();
        Check(keel_session_create(call.Name(modelPath), options, out var session));
        return session;
    }

    private static SessionHandle Load(ReadOnlySpan<byte> model, SessionOptions? options)
    {
        if (model.IsEmpty)
        {
            throw new ArgumentException("The model has no bytes.", nameof(model));
        }
        using var native = SessionOptions.ToNative(options);
        fixed (byte* bytes = model)
        {
            Check(keel_session_create_from_bytes(bytes, (nuint)model.Length, native, out var session));
            return session;
        }
    }

    private static int PairCount(IReadOnlyCollection<string> names, IReadOnlyCollection<Value> values)
    {
        ArgumentNullException.ThrowIfNull(names);
        ArgumentNullException.ThrowIfNull(values);
        return names.Count == values.Count
            ? names.Count
            : throw new ArgumentException($"There are {names.Count} names for {values.Count} values.");
    }

    private (IReadOnlyList<string>, IReadOnlyDictionary<string, NodeMetadata>) Describe(Role role)
    {
        var names = new string[keel_session_io_count(Handle, role)];
        var metadata = new Dictionary<string, NodeMetadata>();
        for (var i = 0; i < names.Length; ++i)
        {
            var io = keel_session_io(Handle, role, (nuint)i);
            names[i] = Text(io->Name);
            metadata[names[i]] = new NodeMetadata(io);
        }
        return (names.AsReadOnly(), metadata.AsReadOnly());
    }

    private ValueList Run(
        RunOptions? runOptions, IEnumerable<string> inputNames, IEnumerable<Value> inputs, int inputCount,
        IReadOnlyCollection<string> outputNames)
    {
        ArgumentNullException.ThrowIfNull(outputNames);
        using var call = Call.Begin();
        var outputCount = outputNames.Count;
        var outputs = call.Allocate<nint>(outputCount);
        fixed (int* flag = &RunOptions.FlagOf(runOptions))
        {
            var options = RunOptions.ToNative(runOptions, flag);
            RunOptions.Check(runOptions, keel_session_run(
                Handle, &options, call.Names(inputNames, inputCount), call.Values(inputs, inputCount),
                (nuint)inputCount,
                call.Names(outputNames, outputCount), outputs, (nuint)outputCount));
        }
        return ValueList.Adopt(new ReadOnlySpan<nint>(outputs, outputCount));
    }
}
