using System.Buffers;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using Keel.Interop;
using static Keel.Interop.Native;

namespace Keel;

/// <summary>A tensor in any memory space, or a sequence, map or optional.</summary>
/// <remarks>
/// It is one reference to a native value. Bindings, containers and queued copies hold references of their own,
/// so it may be disposed as soon as the program itself has no more use for it.
/// </remarks>
public sealed unsafe partial class Value : IDisposable
{
    private readonly ValueHandle _handle;
    // Owned by the handle, so read it only under a lease. The elements are in Dense.
    private readonly RawTensor* _view;
    // The handle itself stays open while a pin or a queued copy holds it.
    private bool _disposed;

    // Takes over a reference.
    internal Value(nint owned)
    {
        _handle = new ValueHandle(owned);
        _view = keel_value_outline(owned);
        OnnxType = _view->Kind;
    }

    /// <summary>A tensor or a container.</summary>
    public OnnxValueType OnnxType { get; }

    /// <summary>Whether this is a tensor.</summary>
    public bool IsTensor => OnnxType == OnnxValueType.Tensor;

    internal ValueHandle Handle => _disposed ? throw new ObjectDisposedException(nameof(Value)) : _handle;

    /// <summary>The element type and the shape of a tensor.</summary>
    public TensorTypeAndShapeInfo GetTensorTypeAndShape()
    {
        using var lease = LeaseTensor();
        return new(_view->ElementType, Dims.ToArray(), ElementCount);
    }

    /// <summary>Where a tensor's elements are.</summary>
    public MemoryInfo GetTensorMemoryInfo()
    {
        using var lease = LeaseTensor();
        return new MemoryInfo(*_view->Space);
    }

    /// <summary>The size of a tensor of numbers.</summary>
    public long GetTensorSizeInBytes()
    {
        using var lease = LeaseNumbers();
        return ByteCount;
    }

    /// <summary>The number of a container's items. A map has two: its keys and its values.</summary>
    public int GetValueCount() => IsTensor
        ? throw new InvalidOperationException("The value is a tensor, not a container.")
        : (int)keel_value_item_count(Handle);

    /// <summary>A new reference to one of a container's items, which may outlive the container.</summary>
    public Value GetValue(int index)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(index);
        ArgumentOutOfRangeException.ThrowIfGreaterThanOrEqual(index, GetValueCount());
        using var lease = new Lease(Handle);
        return Share(keel_value_item(lease.Pointer, (nuint)index));
    }

    /// <summary>
    /// Writes a value in host memory as ONNX's TensorProto, SequenceProto, MapProto or OptionalProto.
    /// </summary>
    public byte[] ToProto(string name = "")
    {
        using var call = Call.Begin();
        var bytes = new ArrayBufferWriter<byte>();
        Check(keel_value_to_proto(Handle, call.Name(name), &Append, Unsafe.AsPointer(ref bytes)));
        return bytes.WrittenSpan.ToArray();

        [UnmanagedCallersOnly]
        static void Append(void* bytes, byte* data, nuint size) =>
            Unsafe.AsRef<ArrayBufferWriter<byte>>(bytes).Write(new ReadOnlySpan<byte>(data, (int)size));
    }

    /// <summary>Describes the value, as in <c>float32[1,10] on cpu</c>.</summary>
    public override string ToString()
    {
        if (_disposed || !IsTensor)
        {
            return _disposed ? $"{OnnxType} (disposed)" : $"{OnnxType} of {GetValueCount()}";
        }
        var (type, shape, _) = GetTensorTypeAndShape();
        return $"{ElementTypes.Name(type)}[{string.Join(',', shape)}] on {GetTensorMemoryInfo()}";
    }

    /// <summary>Gives up this reference. Spans over native memory must not be used afterwards.</summary>
    public void Dispose()
    {
        _disposed = true;
        _handle.Dispose();
    }

    internal static Value Share(nint borrowed)
    {
        keel_value_retain(borrowed);
        return new Value(borrowed);
    }

    // Valid until the call ends.
    internal RawTensor* View(Call call)
    {
        call.Hold(Handle);
        return Dense;
    }

    // Asking for this copies a cache that runs have been growing in place.
    private RawTensor* Dense
    {
        get
        {
            var view = keel_value_view(_handle);
            return view is null ? throw LastError(ErrorCode.Failed) : view;
        }
    }

    private ReadOnlySpan<long> Dims => new(_view->Dims, _view->Rank);

    private long ElementCount => Product(Dims);

    private long ByteCount => (long)(((Int128)ElementCount * keel_dtype_bits(_view->ElementType) + 7) / 8);

    // The host refuses any shape whose product would overflow.
    private static long Product(ReadOnlySpan<long> dims)
    {
        var product = 1L;
        foreach (var dim in dims)
        {
            product *= dim;
        }
        return product;
    }

    private Lease LeaseTensor() => IsTensor
        ? new Lease(Handle)
        : throw new InvalidOperationException($"The value is not a tensor: it is of kind {OnnxType}.");

    // A string tensor's memory holds pointers, which safe code must never see.
    private Lease LeaseNumbers()
    {
        using var lease = LeaseTensor();
        return _view->ElementType != TensorElementType.String
            ? new Lease(Handle)
            : throw new InvalidOperationException("The tensor holds strings: use GetStringTensorAsArray.");
    }
}
