# From the top of the checkout: docker build -f docs/deploy/Dockerfile -t xops .

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags=nethttpomithttp2 \
    -gcflags=xops/...=-l -gcflags=xops/policy/mask= -gcflags=xops/internal/base/...= \
    -ldflags="-s -w -X xops/internal/cli.release=$VERSION" -o /xops .

# The binary alone. Mount a directory with .xops/ and .ssh/ at /home/xops.
FROM scratch
COPY --from=build /xops /xops
USER 10001:10001
ENV HOME=/home/xops
EXPOSE 8080
ENTRYPOINT ["/xops"]
CMD ["mcp", "serve", "--transport", "http", "--listen", "0.0.0.0:8080"]
