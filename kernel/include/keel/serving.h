/* What a deployment says about serving its models. libkeel only reads these settings: `keel serve` acts on
 * them, and a server of your own can. keel/keel.h states the conventions, and docs/deployment.md the keys. */
#ifndef KEEL_SERVING_H_
#define KEEL_SERVING_H_

#include <keel/keel.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct keel_server_limits {
  size_t size;
  int64_t max_body_size;
  int64_t max_json_depth;
  int64_t max_queue_length; /* requests that wait, per model */
  int64_t max_connections;
  int64_t request_timeout_ns;
  int64_t idle_timeout_ns;
} keel_server_limits;

typedef struct keel_server_settings {
  size_t size;
  const char* host;
  int32_t port; /* 0: any that is free */
  const keel_server_limits* limits;
} keel_server_settings;

typedef struct keel_model_serving {
  size_t size;
  const char* place;      /* "deploy.yaml:7:9", for errors */
  int32_t threads;        /* as in the model's options */
  int32_t workers;        /* runs at once; 0 if the file does not say */
  int64_t max_batch_size; /* 0 without batching */
  int64_t max_batch_delay_ns;
} keel_model_serving;

KEEL_API const keel_server_settings* keel_deployment_server(const keel_deployment* deployment);
/* `index` is keel_deployment_model's. */
KEEL_API const keel_model_serving* keel_deployment_serving(const keel_deployment* deployment, size_t index);

/* What a `threads` of 0 stands for: the processors that affinity and cgroup quotas allow. */
KEEL_API int32_t keel_usable_processors(void);

#ifdef __cplusplus
}
#endif
#endif /* KEEL_SERVING_H_ */
