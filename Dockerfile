# The built-in controllers. The default image runs all but these two, which need programs of their own:
#
#   docker build -t <image> .
#   docker build -t <image> --target terraform .
#   docker build -t <image> --target ansible .
#
# The context is a clone, or an installed package such as node_modules/kubactor.

ARG TOFU_VERSION=1.11.5
FROM ghcr.io/opentofu/opentofu:${TOFU_VERSION}-minimal AS tofu

FROM node:22-bookworm-slim AS build
COPY . /build
WORKDIR /opt/kubactor
# A package is built already, and has no lock file. Only `kubactor image` needs the optional dependencies.
RUN if [ -d /build/src ]; then \
    (cd /build && npm ci && npm pack --ignore-scripts) \
    && tar -xzf /build/kubactor-*.tgz --strip-components 1 && cp /build/package-lock.json . \
    && npm ci --omit=dev --omit=optional --ignore-scripts; \
  else \
    rm -rf /build/node_modules && cp -R /build/. . && npm pkg delete devDependencies scripts \
    && npm install --omit=optional --ignore-scripts; \
  fi

FROM node:22-bookworm-slim AS base
COPY --from=build /opt/kubactor /opt/kubactor
WORKDIR /app
ENTRYPOINT ["node", "/opt/kubactor/dist/src/cli/main.js"]

# It is also the image of the `job` runner. Choose its OpenTofu with `--build-arg TOFU_VERSION=…`. An image of your own
# needs Node.js 20 or later, Git 2.31 or later, `ssh`, `tofu` or `terraform`, and the step program in the same place.
FROM base AS terraform
RUN apt-get update \
  && apt-get install --yes --no-install-recommends git openssh-client ca-certificates \
  && rm -rf /var/lib/apt/lists
COPY --from=tofu /usr/local/bin/tofu /usr/local/bin/tofu
COPY --from=build /opt/kubactor/dist/machines/terraform/step /opt/kubactor/step
USER 1000:1000

# Build on it, with your watches file, playbooks and roles in /app.
FROM base AS ansible
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ansible python3-ansible-runner python3-kubernetes python3-jsonpatch tini \
  && rm -rf /var/lib/apt/lists
# Node.js would not collect the processes that a playbook leaves behind.
ENTRYPOINT ["tini", "--", "node", "/opt/kubactor/dist/src/cli/main.js"]
USER 1000:1000

FROM base
USER 1000:1000
