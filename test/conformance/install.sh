#!/usr/bin/env bash
# Installs the real systems that Frazil is tested against into $FRAZIL_TOOLS_DIR.
#
#   install.sh [python] [kafka] [spark] [trino] [seaweedfs] [postgres] [chromium] [libfaketime] [debezium]
#   install.sh [mysql]                                        what only the soak tests need
#   install.sh [golangci-lint] [typescript]                   the linters; TypeScript needs Node.js
#   install.sh [kafka3] [spark-kafka] [connect] [trino434]    what only the benchmarks need
#
# With no argument it installs what the conformance suite needs: the first line.
# It needs Java 25, Maven and micromamba.
set -euo pipefail
source "$(dirname "$0")/env.sh"

python_version=$(<"$conformance/../../.python-version")
# Spark 4.1 fails on Java 25, because its Hadoop client calls Subject.getSubject.
spark_jdk_version=17
seaweedfs_version=4.18
mysql_version=9.6
golangci_lint_version=v2.15.0
typescript_version=7.0.2
maven_copy_goal=org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

require_command() {
  command -v "$1" >/dev/null || fail "$1 is not on PATH; install it and run this again"
}

# ensure_installed NAME PINS COMMAND... populates the directory NAME by running COMMAND with its
# path appended, unless it already contains a finished installation of the same PINS. Clones share
# the directory, so it is locked until the subshell exits.
ensure_installed() (
  local dir=$FRAZIL_TOOLS_DIR/$1 pins=$2
  shift 2
  exec 9>"$dir.lock"
  flock 9
  if [[ -f $dir/.pins && $(<"$dir/.pins") == "$pins" ]]; then
    return
  fi
  echo "installing $dir" >&2
  rm -rf "$dir"
  "$@" "$dir" >&2
  printf '%s\n' "$pins" >"$dir/.pins"
)

install_python() {
  local interpreter=python$python_version
  if ! "$interpreter" -c 'import ensurepip' 2>/dev/null; then
    ensure_installed cpython "$python_version" install_conda "python=$python_version"
    interpreter=$FRAZIL_TOOLS_DIR/cpython/bin/python
  fi
  "$interpreter" -m venv "$1"
  "$1/bin/pip" install --quiet --no-compile --requirement "$conformance/requirements.txt"
}

install_jars() {
  require_command mvn
  mvn --quiet --batch-mode --file "$1" "$maven_copy_goal" -DincludeScope=runtime -DoutputDirectory="$2"
}

ensure_jars() {
  local pom=$conformance/jars/$1.xml
  ensure_installed "$1" "$(<"$pom")" install_jars "$pom"
}

# install_conda [OPTION...] PACKAGE DIRECTORY
install_conda() {
  require_command micromamba
  micromamba create --quiet --yes --prefix "${!#}" --override-channels --channel conda-forge "${@:1:$#-1}"
}

install_golangci_lint() {
  require_command go
  GOBIN=$1 go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$golangci_lint_version"
}

install_typescript() {
  require_command npm
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$1" "typescript@$typescript_version"
}

# find_postgres_bin prints the directory of the server's programs, which is not on Debian's PATH.
find_postgres_bin() {
  local initdb
  initdb=$(command -v initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' | sort -V | tail -n 1)
  [[ -n $initdb ]] && dirname "$(readlink -f "$initdb")"
}

# Postgres is a system package, so it is located on each run and only a symlink is stored.
link_postgres() {
  if ! find_postgres_bin >/dev/null; then
    [[ $EUID == 0 ]] && command -v apt-get >/dev/null ||
      fail "the Postgres server is missing; install it (on Debian: apt-get install postgresql)"
    apt-get update --quiet >&2
    DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends postgresql >&2
  fi
  ln -sfn "$(find_postgres_bin)" "$FRAZIL_TOOLS_DIR/postgres"
}

# Chromium is a system package too, and the tests find it on PATH.
install_chromium() {
  [[ $EUID == 0 ]] && command -v apt-get >/dev/null ||
    fail "chromium is not on PATH; install it (on Debian: apt-get install chromium)"
  apt-get update --quiet >&2
  DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends chromium >&2
}

# libfaketime is a system package too. It gives DuckDB a wrong clock.
link_libfaketime() {
  local pattern='/usr/lib/*/faketime/libfaketime.so.1'
  if ! compgen -G "$pattern" >/dev/null; then
    [[ $EUID == 0 ]] && command -v apt-get >/dev/null ||
      fail "libfaketime is missing; install it (on Debian: apt-get install libfaketime)"
    apt-get update --quiet >&2
    DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends libfaketime >&2
  fi
  ln -sfn "$(compgen -G "$pattern" | tail -n 1)" "$FRAZIL_TOOLS_DIR/libfaketime.so"
}

(($#)) || set -- python kafka spark trino seaweedfs postgres chromium libfaketime debezium
mkdir -p "$FRAZIL_TOOLS_DIR"
for tool; do
  case $tool in
  python) ensure_installed python "$python_version $(<"$conformance/requirements.txt")" install_python ;;
  kafka | debezium | trino | kafka3 | spark-kafka | connect) ensure_jars "$tool" ;;
  spark)
    ensure_jars spark
    ensure_installed spark-jdk "$spark_jdk_version" install_conda "openjdk=$spark_jdk_version"
    ;;
  trino434) ensure_installed trino434 434 install_conda --no-deps trino-server=434 ;;
  seaweedfs) ensure_installed seaweedfs "$seaweedfs_version" install_conda "seaweedfs=$seaweedfs_version" ;;
  mysql) ensure_installed mysql "$mysql_version" install_conda "mysql-server=$mysql_version" "mysql-client=$mysql_version" ;;
  postgres) link_postgres ;;
  chromium) command -v chromium >/dev/null || install_chromium ;;
  libfaketime) link_libfaketime ;;
  golangci-lint) ensure_installed golangci-lint "$golangci_lint_version" install_golangci_lint ;;
  typescript) ensure_installed typescript "$typescript_version" install_typescript ;;
  *) fail "unknown tool $tool" ;;
  esac
done
