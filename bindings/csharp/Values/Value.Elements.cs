using System.Buffers;
using System.Diagnostics.CodeAnalysis;
using System.Text;
using Keel.Interop;

namespace Keel;

/// <summary>
/// Ties a span to the block that asked for it, so that the compiler refuses to let the span outlive a value's
/// <c>using</c>. Leave the argument out.
/// </summary>
public readonly record struct SpanScope;

// The ways to reach a tensor's elements.
public sealed unsafe partial class Value
{
    private bool _isOverArray;

    /// <summary>The elements of a tensor in host memory, without a copy.</summary>
    /// <remarks>
    /// The span cannot leave the block that calls this, and is valid until the value is disposed. The garbage
    /// collector cannot see a span over native memory, so from now on only <see cref="Dispose"/> frees such a value.
    /// </remarks>
    public ReadOnlySpan<T> GetTensorDataAsSpan<T>(in SpanScope scope = default) where T : unmanaged => Lend<T>();

    /// <summary>The elements of a tensor in host memory, to write to.</summary>
    /// <inheritdoc cref="GetTensorDataAsSpan" path="/remarks"/>
    public Span<T> GetTensorMutableDataAsSpan<T>(in SpanScope scope = default) where T : unmanaged => Lend<T>();

    /// <summary>The bytes of a tensor in host memory, whatever its numeric type.</summary>
    /// <inheritdoc cref="GetTensorDataAsSpan" path="/remarks"/>
    public Span<byte> GetTensorMutableRawData(in SpanScope scope = default)
    {
        using var lease = LeaseNumbers();
        var bytes = OnHost<byte>(ByteCount);
        SpareFromFinalizer();
        return bytes;
    }

    /// <summary>
    /// The elements of a tensor in host memory, without a copy, in a form that can be stored or returned.
    /// </summary>
    /// <remarks>
    /// Once the value is disposed, asking the memory for its span throws. Pinning it keeps the elements alive.
    /// </remarks>
    [SuppressMessage("Reliability", "CA2000", Justification = "The manager owns nothing.")]
    public Memory<T> GetTensorMemory<T>() where T : unmanaged
    {
        using var lease = LeaseTensor();
        return new Manager<T>(this).Over(Elements<T>().Length);
    }

    /// <summary>A copy of the elements of a tensor in host memory.</summary>
    public T[] ToArray<T>() where T : unmanaged
    {
        using var lease = LeaseTensor();
        return Elements<T>().ToArray();
    }

    /// <summary>
    /// The address of a tensor's elements in its own memory space, valid until the value is disposed.
    /// </summary>
    public nint GetTensorDataPointer()
    {
        using var lease = LeaseNumbers();
        SpareFromFinalizer();
        return (nint)Dense->Data;
    }

    /// <summary>The elements of a string tensor, in row-major order.</summary>
    public string[] GetStringTensorAsArray()
    {
        using var lease = LeaseTensor();
        Expect(TensorElementType.String);
        var elements = OnHost<RawString>(ElementCount);
        var strings = new string[elements.Length];
        for (var i = 0; i < strings.Length; ++i)
        {
            strings[i] = Encoding.UTF8.GetString(
                new ReadOnlySpan<byte>(elements[i].Data, checked((int)elements[i].Size)));
        }
        return strings;
    }

    private Span<T> Lend<T>() where T : unmanaged
    {
        using var lease = LeaseTensor();
        var elements = Elements<T>();
        SpareFromFinalizer();
        return elements;
    }

    // A value can become unreachable while its span is in use. To leak one that nobody disposes is better than to
    // free memory under the reader. A span over an array keeps the array alive by itself.
    [SuppressMessage("Usage", "CA1816", Justification = "It is not disposal that makes the finalizer unwanted.")]
    private void SpareFromFinalizer()
    {
        if (!_isOverArray)
        {
            GC.SuppressFinalize(_handle);
        }
    }

    private Span<T> Elements<T>() where T : unmanaged
    {
        Expect(ElementTypes.Of<T>());
        return OnHost<T>(ElementCount);
    }

    private void Expect(TensorElementType type)
    {
        if (_view->ElementType != type)
        {
            throw new InvalidOperationException($"The tensor is {this}, but was read as {ElementTypes.Name(type)}.");
        }
    }

    private Span<T> OnHost<T>(long length) where T : unmanaged
    {
        if (!MemoryInfo.IsHostSpace(*_view->Space))
        {
            throw new InvalidOperationException($"The tensor is {this}: copy it to the host first, with Runtime.Copy.");
        }
        return length <= int.MaxValue
            ? new Span<T>(Dense->Data, (int)length)
            : throw new InvalidOperationException(
                $"The tensor is {this}, too long for a span: use GetTensorDataPointer.");
    }

    private sealed class Manager<T>(Value value) : MemoryManager<T> where T : unmanaged
    {
        public Memory<T> Over(int length) => CreateMemory(length);

        public override Span<T> GetSpan() => value.Lend<T>();

        public override MemoryHandle Pin(int elementIndex = 0)
        {
            var lease = new Lease(value.Handle);
            return new MemoryHandle((T*)value.Dense->Data + elementIndex, pinnable: new Pinned(lease));
        }

        // Each pin has its own Pinned.
        public override void Unpin() { }

        protected override void Dispose(bool disposing) { }
    }

    // A MemoryHandle is a struct, so its copies may each unpin.
    private sealed class Pinned(Lease lease) : IPinnable
    {
        private int _unpinned;

        public MemoryHandle Pin(int elementIndex) => throw new NotSupportedException();

        public void Unpin()
        {
            if (Interlocked.Exchange(ref _unpinned, 1) == 0)
            {
                lease.Dispose();
            }
        }
    }
}
