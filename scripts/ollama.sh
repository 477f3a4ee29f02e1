# shellcheck shell=bash
# Installing, starting and stocking an Ollama server. Sourced by the other scripts.

SCRIPTS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/loom
PATH=$PATH:$CACHE/ollama/bin
SERVER_PID=

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

# Asks on a terminal. Without one, running the script is the consent.
confirm() {
  [ -t 0 ] || return 0
  local answer
  read -r -p "$1 [Y/n] " answer
  case $answer in "" | [yY]*) return 0 ;; *) return 1 ;; esac
}

# conda_install DIRECTORY PACKAGE...
conda_install() {
  local directory=$1 tool=micromamba
  shift
  have micromamba || tool=conda
  "$tool" create -y -q -p "$CACHE/$directory" --override-channels -c conda-forge "$@" >&2
}

install_ollama() {
  have ollama && return
  local declined="loom needs Ollama: install it from https://ollama.com/download, then run this again"
  if have brew; then
    confirm "Install Ollama with brew?" || die "$declined"
    brew install ollama
  elif have micromamba || have conda; then
    confirm "Install Ollama from conda-forge into $CACHE?" || die "$declined"
    # The CUDA build is gigabytes larger, and useless without the card.
    if have nvidia-smi; then conda_install ollama ollama; else conda_install ollama 'ollama=*=cpu*'; fi
  else
    confirm "Install Ollama with its own installer (https://ollama.com/install.sh)?" || die "$declined"
    curl -fsSL https://ollama.com/install.sh | sh
  fi
  have ollama || die "$declined"
}

server_answers() { ollama list >/dev/null 2>&1; }

stop_server() {
  [ -n "$SERVER_PID" ] || return 0
  kill -- "-$SERVER_PID" 2>/dev/null || true
  wait "$SERVER_PID" 2>/dev/null || true
  SERVER_PID=
}

# Starts a server unless one answers, and stops it again when the script exits.
start_server() {
  server_answers && return
  local log=${1:-$CACHE/ollama.log}
  mkdir -p "$(dirname "$log")"
  # Its own process group keeps Ctrl-C in loom from reaching it.
  set -m
  ollama serve >"$log" 2>&1 </dev/null &
  SERVER_PID=$!
  set +m
  trap stop_server EXIT
  trap 'exit 143' TERM HUP
  for _ in $(seq 300); do
    server_answers && return
    kill -0 "$SERVER_PID" 2>/dev/null || break
    sleep 0.1
  done
  die "Ollama did not start: $(tail -n 3 "$log")"
}

free_port() {
  local port
  while port=$((20000 + RANDOM % 10000)) && (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do :; done
  echo "$port"
}

# download_model DIRECTORY REPOSITORY WEIGHT_FILE...
download_model() {
  local directory=$1 source=https://huggingface.co/HuggingFaceTB/$2/resolve/main file
  say "Downloading $2 from huggingface.co"
  shift 2
  mkdir -p "$directory"
  for file in config.json tokenizer.json tokenizer_config.json special_tokens_map.json "$@"; do
    [ -f "$directory/$file" ] && continue
    curl -fL --progress-bar --retry 3 -o "$directory/part" "$source/$file" ||
      die "cannot download $source/$file: check the connection, then run this again"
    mv "$directory/part" "$directory/$file"
  done
}

# create_model NAME WEIGHTS TEMPLATE_FILE PARAMETER_LINES [arguments for `ollama create`]
create_model() {
  local name=$1 directory=$CACHE/download/$1
  # The template is what gives the model the tools capability. Its last newline matters.
  {
    printf 'FROM %s\nTEMPLATE """' "$2"
    cat "$SCRIPTS/$3"
    printf '"""\nPARAMETER stop "<|im_end|>"\n%s\n' "$4"
  } >"$directory/Modelfile"
  shift 4
  say "Importing it as $name"
  (cd "$directory" && ollama create "$name" "$@" -f Modelfile >create.log 2>&1) ||
    die "the import failed: $(tail -n 1 "$directory/create.log")"
  rm -r "$directory"
}

# import_smollm2 NAME SIZE [arguments for `ollama create`]
import_smollm2() {
  local name=$1 size=$2
  shift 2
  ollama show "$name" >/dev/null 2>&1 && return
  download_model "$CACHE/download/$name" "SmolLM2-$size-Instruct" model.safetensors
  create_model "$name" . smollm2.tmpl "" "$@"
}

# Imports SmolLM3-3B as smollm3-3b. Ollama cannot convert this architecture itself.
import_smollm3() {
  local directory=$CACHE/download/smollm3-3b
  ollama show smollm3-3b >/dev/null 2>&1 && return
  { python3 -m venv "$directory/venv" && "$directory/venv/bin/pip" install -q gguf safetensors ml_dtypes numpy; } >&2 ||
    die "cannot install the converter's packages: it needs Python 3 with venv, and a connection"
  download_model "$directory" SmolLM3-3B chat_template.jinja model-0000{1,2}-of-00002.safetensors
  say "Converting it, which needs 20 GB of free disk space"
  "$directory/venv/bin/python" "$SCRIPTS/smollm3_to_gguf.py" "$directory" "$directory/f16.gguf"
  create_model smollm3-3b f16.gguf smollm3.tmpl $'PARAMETER temperature 0.6\nPARAMETER top_p 0.95' -q q4_K_M
}
