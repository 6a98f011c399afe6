#!/usr/bin/env bash
# Runs two real ClickHouse shards on 127.0.0.1 for the tests, without Docker.
#
#   eval "$(scripts/clickhouse.sh start)"   install if need be, start, and set the tests' variables
#   scripts/clickhouse.sh stop              end the nodes and remove their data
#   scripts/clickhouse.sh kill N            end node N abruptly; "start" brings it back with its data
#
# The engine is ClickHouse Inc.'s own library build, chDB. Its entry point runs clickhouse-local,
# which opens the same listeners as a server. It has no replication and no ON CLUSTER.
# Needs linux/amd64, npm, cc and curl. A node exits by itself after CH_TTL seconds.
set -euo pipefail

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/mcpd/clickhouse
DIR=${CH_DIR:-$CACHE/nodes}
PORT=${CH_PORT:-19100} # node N speaks the native protocol on PORT+N, and HTTP on PORT+10+N
TTL=${CH_TTL:-7200}
NODES=(1 2)
PKG=@chdb/lib-linux-x64-gnu@26.7.3-stable.1
SHA512=XP97mMqnc5tZpKQywR8N7cLTsHNiTmHr30pC5mzo3jWmukjKn2IBa60c2B/gWUNcuFjOMjWoorQICCqBVj5wpw==
BIN=$CACHE/bin/clickhouse-local

fetch_engine() {
  local tmp tgz
  tmp=$(mktemp -d "$CACHE/download.XXXXXX")
  tgz=$tmp/$(npm pack --silent --pack-destination "$tmp" "$PKG")
  [ "$(sha512sum "$tgz" | cut -d' ' -f1)" = "$(base64 -d <<<"$SHA512" | od -An -v -tx1 | tr -d ' \n')" ] ||
    { echo "checksum mismatch: $tgz" >&2; exit 1; }
  tar -xzf "$tgz" -C "$tmp" package/libchdb.so
  mv "$tmp/package/libchdb.so" "$CACHE/bin/"
  rm -r "$tmp"
}

install_engine() {
  [ -x "$BIN" ] && return
  mkdir -p "$CACHE/bin"
  [ -f "$CACHE/bin/libchdb.so" ] || fetch_engine
  cc -x c - -o "$BIN" -L"$CACHE/bin" -lchdb -lutil '-Wl,-rpath,$ORIGIN' <<'C'
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void *chdb_query_cmdline(int, char **);
const char *chdb_result_error(void *);
int main(int argc, char **argv) {
  /* In batch mode clickhouse-local aborts on any error in a connection, such as a wrong
     password. Interactive mode does not, and it needs a terminal on stdin. */
  int master, slave;
  struct winsize size = {24, 80};
  if (openpty(&master, &slave, NULL, NULL, &size) || dup2(slave, 0) < 0) { perror("pty"); return 1; }
  if (getenv("CH_TTL")) alarm(atoi(getenv("CH_TTL")));
  const char *err = chdb_result_error(chdb_query_cmdline(argc, argv));
  if (err && *err) { fprintf(stderr, "%s\n", err); return 1; }
  return 0;
}
C
}

# Prints the pid of node $1 while it runs. A pid that has been reused does not count.
pid_of() {
  local pid
  pid=$(cat "$DIR/node$1/pid" 2>/dev/null) &&
    grep -qzxF -e "--config-file=$DIR/node$1/config.xml" "/proc/$pid/cmdline" 2>/dev/null && echo "$pid"
}

configure_node() {
  local n=$1 d=$DIR/node$1 shards='' i
  for i in "${NODES[@]}"; do
    shards+="<shard><replica><host>127.0.0.1</host><port>$((PORT + i))</port><user>mcpd</user><password>$PASSWORD</password></replica></shard>"
  done
  mkdir -p "$d"
  cat >"$d/users.xml" <<X
<clickhouse><profiles><default/></profiles><quotas><default/></quotas><users>
<!-- clickhouse-local logs itself in as "default" with no password, so keep the listeners on loopback. -->
<default><password/><networks><ip>::/0</ip></networks><profile>default</profile><quota>default</quota></default>
<mcpd><password>$PASSWORD</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota></mcpd>
</users></clickhouse>
X
  cat >"$d/config.xml" <<X
<clickhouse>
<listen_host>127.0.0.1</listen_host><tcp_port>$((PORT + n))</tcp_port><http_port>$((PORT + 10 + n))</http_port>
<path>$d/data</path><users_config>users.xml</users_config><timezone>UTC</timezone>
<logger><level>warning</level><console>1</console></logger>
<send_crash_reports><enabled>false</enabled><send_logical_errors>false</send_logical_errors></send_crash_reports>
<max_server_memory_usage>4000000000</max_server_memory_usage>
<remote_servers><mcpd>$shards</mcpd></remote_servers>
</clickhouse>
X
}

start_node() {
  local d=$DIR/node$1
  pid_of "$1" >/dev/null && return
  configure_node "$1"
  (
    cd "$d"
    CH_TTL=$TTL AWS_EC2_METADATA_DISABLED=true HOME=$d TZ=UTC setsid "$BIN" --config-file="$d/config.xml" \
      --listen_host=127.0.0.1 --log-level=warning --interactive --disable_suggestion \
      --query='SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP' </dev/null >log 2>&1 &
    echo $! >pid
  )
}

wait_node() {
  for _ in $(seq 600); do
    curl -fsS --noproxy '*' -m 2 -u "mcpd:$PASSWORD" "http://127.0.0.1:$((PORT + 10 + $1))/" -d 'SELECT 1' >/dev/null 2>&1 && return
    sleep 0.2
    pid_of "$1" >/dev/null || break
  done
  echo "node $1 did not start:" >&2
  tail -20 "$DIR/node$1/log" >&2
  exit 1
}

kill_node() {
  local pid
  pid=$(pid_of "$1") || return 0
  kill -KILL "$pid"
  # Its ports and file locks are free once its last thread has gone.
  for _ in $(seq 300); do
    [ "$(ls "/proc/$pid/task" 2>/dev/null | wc -l)" -le 1 ] && return
    sleep 0.1
  done
}

case ${1:-start} in
start)
  umask 077
  install_engine
  mkdir -p "$DIR"
  [ -s "$DIR/password" ] || od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$DIR/password"
  PASSWORD=$(cat "$DIR/password")
  for n in "${NODES[@]}"; do start_node "$n"; done
  for n in "${NODES[@]}"; do wait_node "$n"; done
  server=clickhouse://mcpd:$PASSWORD@127.0.0.1:$((PORT + 1))
  printf 'export %s=%q\n' MCPD_TEST_CLICKHOUSE "$server" MCPD_TEST_CLICKHOUSE_CLUSTER "$server?cluster=mcpd" \
    MCPD_TEST_CLICKHOUSE_SCRIPT "$(readlink -f "$0")" CH_DIR "$DIR" CH_PORT "$PORT"
  ;;
stop)
  for n in "${NODES[@]}"; do
    kill_node "$n"
    rm -rf "$DIR/node$n"
  done
  ;;
kill) kill_node "${2:?which node?}" ;;
*)
  echo "usage: $0 [start | stop | kill N]" >&2
  exit 2
  ;;
esac
