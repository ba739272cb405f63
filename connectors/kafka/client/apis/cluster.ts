import {
  array,
  boolean,
  int8,
  int16,
  int32,
  nullable,
  string,
  struct,
  structs,
  uuid,
  versioned,
  ZERO_UUID,
  type RequestOf,
} from '../wire.ts'

export const ApiVersions = {
  name: 'ApiVersions',
  key: 18,
  version: 3,
  request: struct({ softwareName: string, softwareVersion: string }),
  response: struct({
    error: int16,
    apis: structs({ key: int16, minVersion: int16, maxVersion: int16 }),
    throttleTime: int32,
  }),
}

const topicId = versioned({ from: 10 }, uuid, ZERO_UUID)

export const Metadata = {
  name: 'Metadata',
  key: 3,
  version: 12,
  minVersion: 7,
  flexibleVersion: 9,
  request: struct({
    topics: nullable(structs({ id: topicId, name: string })),
    allowAutoCreation: boolean,
    includeClusterOperations: versioned({ from: 8, to: 10 }, boolean, false),
    includeTopicOperations: versioned({ from: 8 }, boolean, false),
  }),
  response: struct({
    throttleTime: int32,
    brokers: structs({ node: int32, host: string, port: int32, rack: string }),
    clusterId: string,
    controller: int32,
    topics: structs({
      error: int16,
      name: string,
      id: topicId,
      isInternal: boolean,
      partitions: structs({
        error: int16,
        partition: int32,
        leader: int32,
        leaderEpoch: int32,
        replicas: array(int32),
        inSyncReplicas: array(int32),
        offlineReplicas: array(int32),
      }),
      authorizedOperations: versioned({ from: 8 }, int32, 0),
    }),
    authorizedOperations: versioned({ from: 8, to: 10 }, int32, 0),
  }),
}

/** Without `names`, requests all topics. */
export function createMetadataRequest(
  names: Iterable<string> | undefined,
  allowAutoCreation: boolean,
): RequestOf<typeof Metadata> {
  const topics = names ? Array.from(new Set(names), (name) => ({ id: ZERO_UUID, name })) : null
  return { topics, allowAutoCreation, includeClusterOperations: false, includeTopicOperations: false }
}

export const FindCoordinator = {
  name: 'FindCoordinator',
  key: 10,
  version: 3,
  request: struct({ key: string, keyType: int8 }),
  response: struct({ throttleTime: int32, error: int16, message: string, node: int32, host: string, port: int32 }),
}

export const CreateTopics = {
  name: 'CreateTopics',
  key: 19,
  version: 5,
  request: struct({
    topics: structs({
      name: string,
      partitionCount: int32,
      replicationFactor: int16,
      assignments: structs({ partition: int32, nodes: array(int32) }),
      configs: structs({ name: string, value: string }),
    }),
    timeout: int32,
    validateOnly: boolean,
  }),
  response: struct({
    throttleTime: int32,
    topics: structs({
      name: string,
      error: int16,
      message: string,
      partitionCount: int32,
      replicationFactor: int16,
      configs: structs({ name: string, value: string, readOnly: boolean, source: int8, isSensitive: boolean }),
    }),
  }),
}

export const DescribeConfigs = {
  name: 'DescribeConfigs',
  key: 32,
  version: 4,
  request: struct({
    resources: structs({ type: int8, name: string, configNames: array(string) }),
    includeSynonyms: boolean,
    includeDocumentation: boolean,
  }),
  response: struct({
    throttleTime: int32,
    results: structs({
      error: int16,
      message: string,
      type: int8,
      name: string,
      configs: structs({
        name: string,
        value: string,
        readOnly: boolean,
        source: int8,
        isSensitive: boolean,
        synonyms: structs({ name: string, value: string, source: int8 }),
        type: int8,
        documentation: string,
      }),
    }),
  }),
}
