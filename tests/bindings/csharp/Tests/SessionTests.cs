namespace Keel.Tests;

internal static class SessionTests
{
    public static void RunsFromAFileBytesOrADeployment()
    {
        var deployment = new Deployment("deploy.yaml");
        Items(["digits", "on-sim"], deployment.Models.Select(model => model.Name));
        Throws<KeyNotFoundException>("it has [digits, on-sim]", () => _ = deployment["absent"]);
        (InferenceSession Session, string FirstProvider)[] cases =
        [
            (new("digits.onnx"), "cpu"),
            (new(File.ReadAllBytes("digits.onnx"), new() { EnableFusion = false }), "cpu"),
            (new(deployment.Models[0]), "cpu"),
            (new(deployment["on-sim"]), "sim:1"),
        ];
        foreach (var (session, provider) in cases)
        {
            using var image = ImageTensor();
            using var results = session.Run(new Dictionary<string, Value> { ["image"] = image });
            Equal(provider, session.Runtime.Providers[0]);
            Equal(7, results[0].GetTensorDataAsSpan<long>()[0]);
            Close(Probabilities, results[1].GetTensorDataAsSpan<float>());
            session.Dispose();
        }
    }

    public static void WritesIntoTheCallersOutputs()
    {
        using var session = Open("digits");
        var output = new float[30];
        using var tensor = Value.CreateTensorValueFromMemory(output, ProbabilityShape);
        session.Run(null, ["image"], [ImageTensor()], ["probabilities"], [tensor]);
        Close(Probabilities, output);
    }

    public static void DescribesTheModel()
    {
        using var session = Open("größe-模型");
        Items(["入力"], session.InputNames);
        Items(["salida-ñ😀"], session.OutputNames);
        var input = session.InputMetadata["入力"];
        Equal("float32[länge,2]", input.ToString());
        Equal(
            (true, true, Float, typeof(float)),
            (input.IsTensor, input.HasShape, input.ElementDataType, input.ElementType));
        Items([-1, 2], input.Dimensions);
        Items(["länge", ""], input.SymbolicDimensions);
        Items(["gain"], session.OverridableInitializerMetadata.Keys);
        var about = session.ModelMetadata;
        Equal(
            ("prodüzent", "1.5", "graph", "com.example"),
            (about.ProducerName, about.ProducerVersion, about.GraphName, about.Domain));
        Equal(("a model", "a graph", 1L << 40), (about.Description, about.GraphDescription, about.Version));
        Equal("値", about.CustomMetadataMap["鍵"]);
        True(System.Version.TryParse(Runtime.Version, out _));
    }

    public static void NamesAreUtf8AndDefaultsCanBeOverridden()
    {
        using var session = Open("größe-模型");
        using var x = Value.CreateTensorValueFromMemory<float>([1, 2], [1, 2]);
        Items([2, 4], session.Run(null, ["入力"], [x], ["salida-ñ😀"])[0].ToArray<float>());
        Items([5, 10], session.Run(null, ["gain", "入力"], [Vector(5f), x], session.OutputNames)[0].ToArray<float>());
        Fails(ErrorCode.InvalidArgument, "'出力'", () => session.Run(null, ["入力"], [x], ["出力"]));
    }

    public static void FailuresCarryTheHostsMessage()
    {
        Fails(ErrorCode.NotFound, "absent.onnx", () => Open("absent"));
        Fails(ErrorCode.InvalidModel, "", () => _ = new InferenceSession("no model"u8));
        Fails(ErrorCode.NotFound, "acme", () => Open("digits", "acme"));
        Fails(ErrorCode.InvalidArgument, "threads is -1", () => _ = new Runtime(new() { IntraOpNumThreads = -1 }));
        Fails(ErrorCode.InvalidArgument, "did you mean 'models'", () => _ = new Deployment("misspelt.yaml"));
        var strict = On("sim:ops=Conv");
        strict.EnableCpuFallback = false;
        Fails(ErrorCode.Unsupported, "has no provider", () => _ = new InferenceSession("digits.onnx", strict));

        using var session = Open("digits");
        using var image = ImageTensor();
        Fails(ErrorCode.InvalidArgument, "did you mean 'image'", () => session.Run(null, ["imag"], [image], ["digit"]));
        Fails(ErrorCode.InvalidArgument, "float32[batch,1,8,8]",
            () => session.Run(null, ["image"], [Vector(1f)], ["digit"]));
        Fails(ErrorCode.InvalidArgument, "image", () => session.Run(null, ["image"], [null!], ["digit"]));
        Fails(ErrorCode.InvalidArgument, "xxx", () => session.Run(null, [new string('x', 5000)], [image], ["digit"]));
        Throws<ArgumentException>("1 names for 2 values",
            () => session.Run(null, ["image"], [image, image], ["digit"]));
        Throws<ArgumentException>("null character", () => session.Run(null, ["image\0x"], [image], ["digit"]));
        Throws<ArgumentException>("no bytes", () => _ = new InferenceSession([]));
        Close(Probabilities, session.Run(null, ["image"], [image], ["probabilities"])[0].ToArray<float>());
    }

    public static void PluginPathsAreSearched()
    {
        var options = On("elsewhere");
        options.AddPluginPath("plugins");
        using var runtime = new Runtime(options);
        Equal("sim:0", runtime.Providers[0]);
    }

    public static void ATokenStopsARunThatWouldNeverEnd()
    {
        using var session = Open("loop");
        using var endless = Value.CreateTensorValueFromMemory([long.MaxValue], []);
        using var binding = session.CreateIoBinding();
        binding.BindInput("steps", endless);
        binding.BindOutputToDevice("y", Cpu);
        Action<RunOptions>[] ways = [binding.Run, options => session.Run(options, ["steps"], [endless], ["y"])];
        foreach (var run in ways)
        {
            using var source = new CancellationTokenSource();
            using var options = new RunOptions(source.Token);
            // The collection would move the options' flag, were it not pinned.
            var canceller = Task.Delay(20).ContinueWith(_ =>
            {
                Collect();
                source.Cancel();
            });
            Equal(source.Token, Throws<OperationCanceledException>("cancelled", () => run(options)).CancellationToken);
            canceller.Wait();
        }
    }

    public static void ATimeoutStopsOnlyTheRunThatPassesIt()
    {
        using var session = Open("loop");
        using var endless = Value.CreateTensorValueFromMemory([long.MaxValue], []);
        using var steps = Value.CreateTensorValueFromMemory([3L], []);
        using var brief = new RunOptions { Timeout = TimeSpan.FromMilliseconds(20) };
        Throws<OperationCanceledException>("timeout of 0.02 s", () => session.Run(brief, ["steps"], [endless], ["y"]));
        foreach (var none in (TimeSpan[])[TimeSpan.Zero, TimeSpan.FromSeconds(-1)])
        {
            Throws<ArgumentOutOfRangeException>("must be above 0", () => _ = new RunOptions { Timeout = none });
        }
        foreach (var ample in (TimeSpan[])[TimeSpan.MaxValue, Timeout.InfiniteTimeSpan])
        {
            using var options = new RunOptions { Timeout = ample };
            Items([3], session.Run(options, ["steps"], [steps], ["y"])[0].ToArray<float>());
        }
    }

    public static void TerminateHoldsUntilItIsCleared()
    {
        using var session = Open("loop");
        using var steps = Value.CreateTensorValueFromMemory([3L], []);
        using var options = new RunOptions { Terminate = true };
        Throws<OperationCanceledException>("cancelled", () => session.Run(options, ["steps"], [steps], ["y"]));
        options.Terminate = false;
        Items([3], session.Run(options, ["steps"], [steps], ["y"])[0].ToArray<float>());
    }

    public static void ThreadsShareASessionAndKeepTheirOwnErrors()
    {
        using var session = Open("add");
        Parallel.For(0, 2000, new ParallelOptions { MaxDegreeOfParallelism = 4 }, i =>
        {
            using var x = Vector<float>(i);
            using var results = session.Run(null, ["a", "b"], [x, x], ["sum"]);
            Items([2 * i], results[0].ToArray<float>());
            Fails(ErrorCode.InvalidArgument, $"'wrong{i}'", () => session.Run(null, [$"wrong{i}"], [x], ["sum"]));
        });
    }
}
