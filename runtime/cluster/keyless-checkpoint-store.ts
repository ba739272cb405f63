import {
  CheckpointStore,
  type Claim,
  type ClaimHooks,
  type Upgrade,
} from '../../state/checkpoint-store/checkpoint-store.ts'
import type { CommitOptions } from '../../state/checkpoint-store/committer.ts'
import type { SubtaskSnapshot } from '../../state/snapshot.ts'

/** Retains keyed state without restoring it, for a run that processes no keyed record and so needs no memory for it. */
export class KeylessCheckpointStore extends CheckpointStore {
  override async claim(upgrade: Upgrade, hooks?: ClaimHooks): Promise<Claim> {
    return { ...(await super.claim(upgrade, hooks)), isEmpty: true }
  }

  override commit(
    checkpointId: number,
    snapshots: readonly SubtaskSnapshot[],
    options?: CommitOptions,
  ): Promise<{ bytes: number }> {
    return super.commit(
      checkpointId,
      snapshots.map(({ parts }) => ({ parts, changes: [] })),
      options,
    )
  }
}
