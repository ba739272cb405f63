const retainedInstances: object[] = []

/**
 * Keeps `instance` alive, and with it V8's map of its class. Call it for a class that at times has no instance, such
 * as between checkpoints: a full garbage collection would otherwise discard all optimized code that uses the class.
 */
export function retainLayout(instance: object): void {
  retainedInstances.push(instance)
}
