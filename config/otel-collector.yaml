# An OpenTelemetry Collector between a fleet of playtest machines and a trace store.
# It needs the "contrib" distribution. It has not been run. See docs/opentelemetry.md.
#
#   otelcol-contrib validate --config otel-collector.yaml
#   otelcol-contrib --config otel-collector.yaml

extensions:
  # The token that every machine sends as "Authorization: Bearer ...".
  bearertokenauth:
    token: ${env:FLEET_TOKEN}
  # A machine counts a turn as sent once the Collector accepts it, so the queue is on disk.
  file_storage:
    directory: ${env:QUEUE_FOLDER} # It must exist.

receivers:
  otlp:
    protocols:
      http:
        # Give LISTEN the studio network's address, such as 10.0.0.5:4318.
        endpoint: ${env:LISTEN:-127.0.0.1:4318}
        auth:
          authenticator: bearertokenauth
        tls:
          cert_file: ${env:TLS_CERTIFICATE}
          key_file: ${env:TLS_KEY}

processors:
  # Under pressure it refuses requests, and the turns wait in each machine's journal.
  memory_limiter:
    check_interval: 1s
    limit_mib: 512
  # There is no batch processor: it would accept turns while they are only in memory.

exporters:
  # Newer Collectors call this exporter otlp_http.
  otlphttp/store:
    # Phoenix. For Langfuse, end the URL in /api/public/otel/v1/traces and add the headers below.
    traces_endpoint: ${env:STORE_URL:-http://127.0.0.1:6006/v1/traces}
    # headers:
    #   Authorization: Basic ${env:LANGFUSE_KEYS} # "public:secret" in base64
    #   x-langfuse-ingestion-version: "4"
    retry_on_failure:
      max_elapsed_time: 0s # Never give up.
    sending_queue:
      storage: file_storage
      queue_size: 10000 # Requests, each of up to 64 turns.

service:
  extensions: [bearertokenauth, file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlphttp/store]
