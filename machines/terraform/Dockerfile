# The image of the `job` runner. From the root of the project, after `npm run build`:
#
#   docker build -f machines/terraform/Dockerfile --build-arg TOFU_VERSION=1.11.5 -t <your image> .
#
# An image of your own needs Node.js 20 or later, Git 2.31 or later, `tofu` or `terraform`, and the step program.

ARG TOFU_VERSION=1.11.5
FROM ghcr.io/opentofu/opentofu:${TOFU_VERSION}-minimal AS tofu

FROM node:22-alpine
RUN apk add --no-cache git ca-certificates
COPY --from=tofu /usr/local/bin/tofu /usr/local/bin/tofu
# The step program is ES modules, which is all that it needs of package.json.
COPY package.json /opt/kubactor/package.json
COPY dist/machines/terraform/step /opt/kubactor/step
USER 1000:1000
