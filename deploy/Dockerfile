# An image with Millrace and the example jobs. From the repository's root:
#   docker build -f deploy/Dockerfile -t millrace .
# docs/deployment.md has the Dockerfile for a job of your own.
FROM node:26-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run -s build && mkdir /package && npm pack --ignore-scripts --pack-destination /package

FROM node:26-slim
WORKDIR /app
RUN --mount=from=build,source=/package,target=/package \
    npm init -y >/dev/null && npm pkg set type=module && npm install --ignore-scripts /package/*.tgz zod@4 \
    && npm cache clean --force
COPY examples examples
ENV NODE_ENV=production MILLRACE_CHECKPOINTS=kafka
USER 1000
# Millrace is process 1, so that SIGTERM reaches it and it stops after a last checkpoint.
ENTRYPOINT ["/app/node_modules/.bin/millrace"]
CMD ["run", "examples/water-alerts/kafka.ts"]
