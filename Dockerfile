# The appliance and the relay are one image. Go cross-compiles and the last stage runs
# nothing, so no emulator is needed:
#
#   docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION=0.1.0 \
#     -t registry.example.com/gitops-reverser:0.1.0 --push .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
# A base image that is older than go.mod then fetches the right Go.
ENV GOTOOLCHAIN=auto
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$VERSION" -o /out/usr/local/bin/appliance ./cmd/appliance
RUN mkdir -p /out/etc/ssl/certs /out/tmp /data && chmod 1777 /out/tmp && \
    cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ && \
    echo 'nonroot:x:65532:65532::/var/lib/gitops-reverser:/sbin/nologin' > /out/etc/passwd && \
    echo 'nonroot:x:65532:' > /out/etc/group

FROM scratch
LABEL org.opencontainers.image.title="GitOps Reverser" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /out/ /
COPY --from=build --chown=65532:65532 /data /var/lib/gitops-reverser
COPY LICENSE /LICENSE
# A number, because a kubelet cannot tell from a name that the user is not root.
USER 65532:65532
ENV PATH=/usr/local/bin HOME=/var/lib/gitops-reverser
EXPOSE 8080 8443
ENTRYPOINT ["/usr/local/bin/appliance"]
CMD ["--help"]
