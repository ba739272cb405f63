/** Flags for a short-lived JVM: faster start-up and less CPU time, at a lower peak throughput. */
export const FAST_START_JVM_FLAGS = ['-Xmx768m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData']

export const WARN_LOG_LEVEL_FLAG = '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'
