using System.Runtime.CompilerServices;
using Keel.Interop;

namespace Keel;

/// <summary>
/// Stops the runs that were given these options, from another thread or after a time. Any number may share them.
/// </summary>
/// <remarks>A stopped run throws <see cref="OperationCanceledException"/>, and the session stays usable.</remarks>
public sealed class RunOptions : IDisposable
{
    private readonly CancellationToken _token;
    private readonly CancellationTokenRegistration _registration;
    private readonly TimeSpan? _timeout;
    private int _terminate;

    /// <summary>Options whose <see cref="Terminate"/> is set when the token, if any, is cancelled.</summary>
    public RunOptions(CancellationToken cancellationToken = default)
    {
        _token = cancellationToken;
        _registration = cancellationToken.UnsafeRegister(static self => ((RunOptions)self!).Terminate = true, this);
    }

    /// <summary>While this is true, runs in progress stop soon, and new ones stop at once.</summary>
    public bool Terminate
    {
        get => Volatile.Read(ref _terminate) != 0;
        set => Volatile.Write(ref _terminate, value ? 1 : 0);
    }

    /// <summary>How long each run may last, or null for no limit.</summary>
    /// <remarks><see cref="System.Threading.Timeout.InfiniteTimeSpan"/> is no limit either.</remarks>
    /// <exception cref="ArgumentOutOfRangeException">It is zero, or another negative time.</exception>
    public TimeSpan? Timeout
    {
        get => _timeout;
        init => _timeout = value <= TimeSpan.Zero && value != System.Threading.Timeout.InfiniteTimeSpan
            ? throw new ArgumentOutOfRangeException(
                nameof(Timeout), value, "a timeout must be above 0; for no limit, leave it unset")
            : value;
    }

    /// <summary>Stops listening to the token.</summary>
    public void Dispose() => _registration.Dispose();

    // The word that the host polls, to be pinned for the length of a run. Null without options.
    internal static ref int FlagOf(RunOptions? options) =>
        ref options is null ? ref Unsafe.NullRef<int>() : ref options._terminate;

    internal static unsafe RawRunOptions ToNative(RunOptions? options, int* flag) =>
        new() { Size = (nuint)sizeof(RawRunOptions), Cancel = flag, TimeoutNs = Nanoseconds(options?.Timeout) };

    // The host takes 0 for no limit. The conversion saturates.
    private static long Nanoseconds(TimeSpan? timeout) =>
        timeout is { } limit && limit != System.Threading.Timeout.InfiniteTimeSpan
            ? (long)limit.TotalNanoseconds
            : 0;

    internal static void Check(RunOptions? options, ErrorCode code)
    {
        if (code == ErrorCode.Cancelled)
        {
            var error = Native.LastError(code);
            throw new OperationCanceledException(error.Message, error, options?._token ?? default);
        }
        Native.Check(code);
    }
}
