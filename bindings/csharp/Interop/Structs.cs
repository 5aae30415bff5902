// The structs of keel/types.h and keel/keel.h, field for field.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Keel.Interop;

internal enum Role
{
    Input = 0,
    Output = 1,
    OptionalInput = 2,
}

internal enum AttributeType
{
    Float = 1,
    Int = 2,
    String = 3,
    Tensor = 4,
    Floats = 6,
    Ints = 7,
    Strings = 8,
    Type = 13,
}

[InlineArray(20)]
internal struct SpaceKind
{
    private byte _first;
}

[StructLayout(LayoutKind.Sequential)]
internal struct RawSpace
{
    public SpaceKind Kind;
    public int Device;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct RawType
{
    public OnnxValueType Kind;
    public TensorElementType ElementType;
    public RawType* Item;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct RawString
{
    public byte* Data;
    public nuint Size;
}

[StructLayout(LayoutKind.Sequential, Size = 64)]
internal unsafe struct RawTensor
{
    public void* Data;
    public long* Dims;
    public long* Strides;
    public int Rank;
    public TensorElementType ElementType;
    public RawSpace* Space;
    public nint Handle;
    public OnnxValueType Kind;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct RawAttribute
{
    public byte* Name;
    public void* Data;
    public nuint Count;
    public AttributeType Type;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct RawOpInput
{
    public TensorElementType ElementType;
    public int Rank;
    public long* Dims;
    public RawTensor* Constant;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct RawOpDescription
{
    public nuint Size;
    public byte* Domain;
    public byte* OpType;
    public int Opset;
    public RawAttribute* Attributes;
    public nuint AttributeCount;
    public RawOpInput* Inputs;
    public nuint InputCount;
    public nuint OutputCount;
    public ulong OmittedOutputs;
    public byte* Provider;
    public RawSpace* Space;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct RawDeployedModel
{
    public nuint Size;
    public byte* Name;
    public byte* Path;
    public nint Options;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct RawIo
{
    public nuint Size;
    public byte* Name;
    public RawType* Type;
    public byte* Description;
    public int Rank;
    public long* Dims;
    public byte** DimNames;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct RawMetadata
{
    public nuint Size;
    public byte* ProducerName;
    public byte* ProducerVersion;
    public byte* GraphName;
    public byte* GraphDescription;
    public byte* Domain;
    public byte* Description;
    public long ModelVersion;
    public nuint CustomCount;
    public byte** CustomKeys;
    public byte** CustomValues;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct RawRunOptions
{
    public nuint Size;
    public int* Cancel;
    public void* Trace;
    public void* TraceUser;
    public void* Intercept;
    public void* InterceptUser;
    public long TimeoutNs;
}
