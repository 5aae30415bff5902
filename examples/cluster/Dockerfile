# NOT RUN: Keel's tests have no container engine, so this image has never been built. From the checkout's root:
#   ./dev package
#   docker build --file examples/cluster/Dockerfile --build-context dist=dist --tag keel examples/cluster
#   docker run --publish 127.0.0.1:8080:8080 --volume "$PWD/models:/mnt/models:ro" keel
# The base needs a glibc and a libgcc_s no older than those of the machine that built the archive.
ARG BASE=debian:12-slim

FROM ${BASE} AS unpacked
COPY --from=dist keel-*-linux-*.tar.gz /tmp/
RUN mkdir /opt/keel && tar --extract --file /tmp/keel-*.tar.gz --directory /opt/keel --strip-components 1

FROM ${BASE}
COPY --from=unpacked /opt/keel /opt/keel
COPY deployment.yaml /etc/keel/deployment.yaml
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/opt/keel/bin/keel", "serve"]
CMD ["/etc/keel/deployment.yaml"]
