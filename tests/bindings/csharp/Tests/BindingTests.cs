using System.Runtime.InteropServices;

namespace Keel.Tests;

internal static class BindingTests
{
    public static void TheDigitsNetworkRunsBetweenAnyKindsOfBuffer()
    {
        foreach (var provider in new[] { "cpu", "sim" })
        {
            using var session = Open("digits", provider, provider == "cpu" ? "sim" : "cpu");
            using var device = new Allocator(session, Sim);
            var native = new List<nint>();
            Func<long[], Value>[] buffers =
            [
                shape => Value.CreateTensorValueFromMemory(new float[Images.Length], shape),
                shape =>
                {
                    native.Add(Marshal.AllocHGlobal(1024));
                    return Value.CreateTensorValueWithData(Cpu, Float, shape, native[^1], 1024);
                },
                shape => Value.CreateAllocatedTensorValue(device, Float, shape),
                shape => Value.CreateTensorValueWithData(device.Allocate(1024), Float, shape),
            ];
            foreach (var (makeInput, makeOutput) in buffers.SelectMany(_ => buffers, (a, b) => (a, b)))
            {
                using var input = makeInput(ImageShape);
                using var output = makeOutput(ProbabilityShape);
                using var binding = session.CreateIoBinding();
                binding.BindInput("image", input);
                binding.BindOutput("probabilities", output);
                session.Runtime.Copy(ImageTensor(), input);
                session.RunWithBinding(null, binding);
                Close(Probabilities, Download(session.Runtime, output));
            }
            native.ForEach(Marshal.FreeHGlobal);
        }
    }

    public static void ACacheGrowsInPlace()
    {
        using var session = Open("append", "cpu");
        using var allocator = new Allocator(session, Cpu);
        using var binding = session.CreateIoBinding();
        binding.BindOutputToDevice("all", Cpu);
        List<Value> caches = [Value.CreateTensorValue(Float, [2, 0])];
        for (var i = 1; i <= 1000; ++i)
        {
            using var x = Value.CreateTensorValueFromMemory(new float[] { i, -i }, [2, 1]);
            binding.BindInput("past", caches[^1]);
            binding.BindInput("x", x);
            binding.Run();
            caches.Add(binding.GetOutputValues().Single());
            Equal(i, caches[^1].GetTensorTypeAndShape().Shape[1]);
        }
        True(InUse(allocator) < 100_000);
        Items([1f, 2, 3, -1, -2, -3], caches[3].ToArray<float>());
        caches.ForEach(cache => cache.Dispose());
    }

    public static void AWarmRunAllocatesNoManagedMemory()
    {
        foreach (var space in new[] { Cpu, Sim })
        {
            using var session = Open("digits", space.Name);
            using var options = new RunOptions();
            using var binding = session.CreateIoBinding();
            using var input = ImageTensor();
            using var output = Value.CreateTensorValue(Float, ProbabilityShape);
            binding.BindOutput("probabilities", output);
            binding.BindOutputToDevice("digit", space);
            var (images, total) = (Images, 0f);
            long Allocated(int runs)
            {
                var before = GC.GetAllocatedBytesForCurrentThread();
                for (var i = 0; i < runs; ++i)
                {
                    images.CopyTo(input.GetTensorMutableDataAsSpan<float>());
                    binding.BindInput("image", input);
                    session.RunWithBinding(options, binding);
                    binding.Run();
                    binding.SynchronizeBoundOutputs();
                    total += output.GetTensorDataAsSpan<float>()[7];
                }
                return GC.GetAllocatedBytesForCurrentThread() - before;
            }
            Allocated(2);
            Equal(0, Allocated(50));
            Close([52 * Probabilities[7]], [total]);
        }
    }

    public static void MistakesFailAtBind()
    {
        using var session = Open("digits");
        using var binding = session.CreateIoBinding();
        Fails(ErrorCode.InvalidArgument, "did you mean 'image'", () => binding.BindInput("imag", ImageTensor()));
        Fails(ErrorCode.InvalidArgument, "int32[1]", () => binding.BindInput("image", Vector(1)));
        Fails(ErrorCode.InvalidArgument, "probabilities", () => binding.BindOutput("probabilities", Vector(1)));
        Throws<KeelException>("sim", () => binding.BindOutputToDevice("digit", Sim));
        Throws<ArgumentException>("another session", () => Open("digits").RunWithBinding(null, binding));
        binding.BindOutputToDevice("digit", Cpu);
        Throws<InvalidOperationException>("'digit' has no value", () => binding.GetOutputValues());
    }

    public static void NamesAndValuesAreInBindingOrder()
    {
        using var session = Open("add");
        using var binding = session.CreateIoBinding();
        binding.BindInput("b", Vector(1f));
        binding.BindInput("a", Vector(2f));
        binding.BindInput("b", Vector(3f));
        binding.BindOutputToDevice("sum", Cpu);
        Items(["b", "a"], binding.GetInputNames());
        Items([3, 2], binding.GetInputValues().Select(value => value.ToArray<float>()[0]));
        binding.ClearBoundInputs();
        Equal((0, 1), (binding.GetInputNames().Length, binding.GetOutputNames().Length));
        binding.ClearBoundOutputs();
        Items([], binding.GetOutputNames());
    }

    public static void AHeldResultSurvivesLaterRunsAndShapes()
    {
        using var session = Open("add", "sim");
        using var binding = session.CreateIoBinding();
        binding.BindOutputToDevice("sum", Sim);
        float[][] inputs = [[1], [2], [3, 4]];
        var held = Array.ConvertAll(inputs, input =>
        {
            binding.BindInput("a", Vector(input));
            binding.BindInput("b", Vector(input));
            return session.RunWithBoundResults(null, binding)[0];
        });
        Equal(Sim, held[0].GetTensorMemoryInfo());
        Items([2, 4, 6, 8], held.SelectMany(value => Download(session.Runtime, value)));
    }

    public static void OneBufferCarriesStateFromRunToRun()
    {
        using var session = Open("add");
        using var binding = session.CreateIoBinding();
        float[] state = [0], step = [1];
        using var tensor = Vector(state);
        binding.BindInput("a", tensor);
        binding.BindInput("b", Vector(step));
        binding.BindOutput("sum", tensor);
        binding.Run();
        step[0] = 10;
        binding.Run();
        Items([11], state);
    }
}
