export { type RedisClient, type RedisStoreOptions, redisStore } from './stores/redis/index.js';
