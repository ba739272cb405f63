import { array, bytes, int16, int32, nullable, string, struct, structs } from '../client/wire.ts'

const member = { memberId: string, instanceId: nullable(string) }
const responseStatus = { throttleTime: int32, error: int16 }

export const JoinGroup = {
  name: 'JoinGroup',
  key: 11,
  version: 6,
  request: struct({
    groupId: string,
    sessionTimeout: int32,
    rebalanceTimeout: int32,
    ...member,
    protocolType: string,
    protocols: structs({ name: string, metadata: bytes }),
  }),
  response: struct({
    ...responseStatus,
    generation: int32,
    protocol: string,
    leader: string,
    memberId: string,
    members: structs({ ...member, metadata: bytes }),
  }),
}

export const SyncGroup = {
  name: 'SyncGroup',
  key: 14,
  version: 4,
  request: struct({
    groupId: string,
    generation: int32,
    ...member,
    assignments: structs({ memberId: string, assignment: bytes }),
  }),
  response: struct({ ...responseStatus, assignment: bytes }),
}

export const Heartbeat = {
  name: 'Heartbeat',
  key: 12,
  version: 4,
  request: struct({ groupId: string, generation: int32, ...member }),
  response: struct(responseStatus),
}

export const LeaveGroup = {
  name: 'LeaveGroup',
  key: 13,
  version: 4,
  request: struct({ groupId: string, members: structs(member) }),
  response: struct({ ...responseStatus, members: structs({ ...member, error: int16 }) }),
}

export const DeleteTopics = {
  name: 'DeleteTopics',
  key: 20,
  version: 4,
  request: struct({ names: array(string), timeout: int32 }),
  response: struct({ throttleTime: int32, topics: structs({ name: string, error: int16 }) }),
}
