import type { ClusterServicesContext, Group } from '../../../core/spi/cluster.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import { Cluster, type SendOptions } from '../client/cluster.ts'
import { Coordinator } from '../client/coordinator.ts'
import { checkErrorCode, KafkaErrorCode } from '../client/errors.ts'
import type { Api, RequestOf, ResponseOf } from '../client/wire.ts'
import { getJobPrefix } from '../transactions/names.ts'
import { Heartbeat, JoinGroup, LeaveGroup, SyncGroup } from './apis.ts'

/** Kafka rejects a member with another protocol name, so this versions the subscription and assignment formats. */
const PROTOCOL = 'millrace-1'
/** The error codes that only require the member to rejoin. */
const REJOIN_ERROR_CODES: number[] = [
  KafkaErrorCode.REBALANCE_IN_PROGRESS,
  KafkaErrorCode.ILLEGAL_GENERATION,
  KafkaErrorCode.UNKNOWN_MEMBER_ID,
  KafkaErrorCode.MEMBER_ID_REQUIRED,
]
/** How long a rebalance waits for a member that is alive but slow. The session of a dead member expires sooner. */
const MIN_REBALANCE_TIMEOUT_MS = 30_000

/** Membership by Kafka's classic group protocol, in which the coordinator picks a leader and relays its decisions. */
export class KafkaGroup<Subscription, Assignment> implements Group<Subscription, Assignment> {
  isMember = false
  private readonly groupId: string
  private readonly coordinator: Coordinator
  private readonly rebalanceTimeoutMs: number
  private memberId = ''
  private generation = -1
  private joinCount = 0

  constructor(
    private readonly cluster: Cluster,
    private readonly context: ClusterServicesContext,
    private readonly sessionTimeoutMs: number,
  ) {
    this.groupId = `${getJobPrefix(context.jobName)}-members`
    this.coordinator = new Coordinator(cluster, 'group', this.groupId)
    this.rebalanceTimeoutMs = Math.max(sessionTimeoutMs, MIN_REBALANCE_TIMEOUT_MS)
  }

  async rebalance(
    getSubscription: () => Promise<Subscription>,
    assign: (subscriptions: Subscription[]) => Assignment[],
  ): Promise<Assignment> {
    for (;;) {
      const joined = await this.join(await getSubscription())
      if (joined.error !== 0) continue
      const assignments = joined.leader === this.memberId ? this.computeAssignments(joined.members, assign) : []
      const synced = await this.send(
        SyncGroup,
        { ...this.identity, assignments },
        { maxWaitMs: this.rebalanceTimeoutMs },
      )
      if (synced.error !== 0) continue
      this.isMember = true
      return JSON.parse(synced.assignment.toString()) as Assignment
    }
  }

  async heartbeat(): Promise<boolean> {
    return (await this.send(Heartbeat, this.identity)).error === 0
  }

  async leave(): Promise<void> {
    this.cluster.close()
    if (this.memberId === '') return
    const { groupId } = this
    const request = { groupId, members: [this.identity] }
    await Cluster.runAtShutdown(this.context, (cluster) =>
      new Coordinator(cluster, 'group', groupId).send(LeaveGroup, request, () => {}),
    )
  }

  private get identity(): RequestOf<typeof Heartbeat> {
    return { groupId: this.groupId, generation: this.generation, memberId: this.memberId, instanceId: null }
  }

  private async join(subscription: Subscription): Promise<ResponseOf<typeof JoinGroup>> {
    const { sessionTimeoutMs, rebalanceTimeoutMs } = this
    // A JoinGroup request triggers a rebalance only if its metadata has changed, so the metadata includes a counter.
    const protocols = [{ name: PROTOCOL, metadata: encodeJson([++this.joinCount, subscription]) }]
    const request = {
      ...this.identity,
      sessionTimeout: sessionTimeoutMs,
      rebalanceTimeout: rebalanceTimeoutMs,
      protocolType: 'millrace',
    }
    const joined = await this.send(JoinGroup, { ...request, protocols }, { maxWaitMs: rebalanceTimeoutMs })
    if (joined.error === 0 || joined.error === KafkaErrorCode.MEMBER_ID_REQUIRED) this.memberId = joined.memberId
    this.generation = joined.generation
    return joined
  }

  private computeAssignments(
    members: ResponseOf<typeof JoinGroup>['members'],
    assign: (subscriptions: Subscription[]) => Assignment[],
  ): RequestOf<typeof SyncGroup>['assignments'] {
    const assignments = assign(
      members.map(({ metadata }) => (JSON.parse(metadata.toString()) as [number, Subscription])[1]),
    )
    return members.map(({ memberId }, index) => ({ memberId, assignment: encodeJson(assignments[index]) }))
  }

  private send<Request, Response extends { error: number }>(
    api: Api<Request, Response>,
    request: NoInfer<Request>,
    options?: SendOptions,
  ): Promise<Response> {
    const checkResponse = (response: Response): Response => {
      const { error } = response
      if (error === KafkaErrorCode.INVALID_SESSION_TIMEOUT) throw createSessionTimeoutError(this.sessionTimeoutMs)
      if (!REJOIN_ERROR_CODES.includes(error)) checkErrorCode(error, `admit a member to the group '${this.groupId}'`)
      if (error === KafkaErrorCode.UNKNOWN_MEMBER_ID) {
        this.memberId = ''
        this.isMember = false
      }
      return response
    }
    return this.cluster.retry(() => this.coordinator.send(api, request, checkResponse, options))
  }
}

function encodeJson(value: unknown): Buffer {
  return Buffer.from(JSON.stringify(value))
}

function createSessionTimeoutError(sessionTimeoutMs: number): MillraceError {
  return new MillraceError(
    'INVALID_OPTION',
    `Kafka refuses a session timeout of ${sessionTimeoutMs} ms. Choose a --session-timeout between the broker's ` +
      'group.min.session.timeout.ms (6 s by default) and group.max.session.timeout.ms',
  )
}
