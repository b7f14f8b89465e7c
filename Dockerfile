# Any image with Go and CA roots will do.
ARG BUILDER=golang:1.26

# Go cross-compiles, so a build for several platforms needs no emulation.
FROM --platform=$BUILDPLATFORM $BUILDER AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# One a line: buildah 1.28 reads only the first of several.
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
      go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/usr/local/bin/evenkeel ./cmd/evenkeel \
 && mkdir -p /out/etc/ssl/certs && cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ \
 && echo 'evenkeel:x:65532:65532::/tmp:' >/out/etc/passwd \
 && mkdir -m 1777 /out/tmp

FROM scratch
COPY --from=build /out/ /
ENV PATH=/usr/local/bin HOME=/tmp
USER 65532:65532
ENTRYPOINT ["evenkeel"]
