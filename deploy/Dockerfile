# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --profile dist --locked --bin queuewake \
    && sh deploy/rootfs.sh target/dist/queuewake /rootfs

FROM scratch
COPY --from=build /rootfs/ /
LABEL org.opencontainers.image.title="queuewake" \
      org.opencontainers.image.licenses="Apache-2.0"
# A number, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
EXPOSE 6443 8080
ENTRYPOINT ["/queuewake"]
CMD ["serve"]
