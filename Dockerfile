FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/podberth/podberth/internal/cli.release=$VERSION" -o /podberth ./cmd/podberth

FROM scratch
# The cloud APIs need the public roots.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/LICENSE /podberth /
USER 65532:65532
ENTRYPOINT ["/podberth"]
CMD ["controller"]
