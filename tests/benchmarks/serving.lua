-- Has wrk send one request again and again, and print its figures as JSON on the last line.
-- Arguments: the body's file, and the size of its JSON.
function init(arguments)
  wrk.method = "POST"
  wrk.body = assert(io.open(arguments[1], "rb")):read("*a")
  wrk.headers["Inference-Header-Content-Length"] = arguments[2]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format('{"rate": %f, "p50_ms": %f, "p99_ms": %f, "errors": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
