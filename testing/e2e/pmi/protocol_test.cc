// What tasks ask, and how they ask it.

#include "absl/strings/str_cat.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

class ProtocolTest : public LauncherTest {};
class Pmi1Test : public LauncherTest {};
class Pmi2Test : public LauncherTest {};

WIREUP_FOR_BOTH_VERSIONS(ProtocolTest);
WIREUP_FOR_VERSION(Pmi1Test, 1);
WIREUP_FOR_VERSION(Pmi2Test, 2);

TEST_P(ProtocolTest, TheLongestValuesComeBackWholeAndLongerOnesAreRefused) {
  EXPECT_THAT(Output(Launch(2, R"sh(
    init
    printf -v long %01025d 7
    if ((rank == 0)); then
      put a "${long:2}"; put b "${long:1}"; put "${long: -64}" k
      put c "$long" || echo "value $(field rc)"
      put "${long: -65}" k || echo "key $(field rc)"
    fi
    fence
    if ((rank == 1)); then
      [[ $(get a) == "${long:2}" && $(get b) == "${long:1}" && $(get "${long: -64}") == k ]] && echo whole
      get c || echo "not cut"
    fi
    finalize)sh")),
              ElementsAre("key 5", "not cut", "value 7", "whole"));
}

TEST_P(ProtocolTest, AwkwardValuesComeBackExactlyToTasksOfEitherVersion) {
  EXPECT_THAT(Output(Launch(4, R"sh(
    values=('a;b' ';' ';;x;' 'k=v=w' 'in ner' 'trailing  -  ' ' leading' 'größe ✓' '' 'rc=1' '\n%s')
    ((rank < 2)) || version=$((3 - version))
    init
    for i in "${!values[@]}"; do put "$rank-$i" "${values[i]}"; done
    fence
    for peer in 0 1 2 3; do
      for i in "${!values[@]}"; do
        found=$(get "$peer-$i") && [[ $found == "${values[i]}" ]] || echo "$peer-$i is [$found]"
      done
    done
    echo exact
    finalize)sh")),
              ElementsAre("exact", "exact", "exact", "exact"));
}

TEST_P(ProtocolTest, RequestsMayBeSplitOrJoined) {
  EXPECT_THAT(Output(Launch(2, R"sh(
    raw() {
      for ((n = 0; n < ${#1}; n++)); do printf %s "${1:n:1}" >&$PMI_FD; read -r -t 0.001 -u 9 || :; done
    }
    exec 9<> <(:)
    init
    put split$rank byte-by-byte
    names=(put barrier_in get kvs-put kvs-fence kvs-get); i=$((3 * version - 3))
    encode "${names[i]}" key=joined$rank value=one-write; all=$request
    encode "${names[i + 1]}"; all+=$request
    encode "${names[i + 2]}" key=joined$((1 - rank)); all+=$request
    cat <<<"$all" | head -c ${#all} >&$PMI_FD
    receive && receive && receive && echo "$(field value) $(get split$((1 - rank)))"
    finalize)sh")),
              ElementsAre("one-write byte-by-byte", "one-write byte-by-byte"));
}

TEST_P(ProtocolTest, AnUnknownCommandOrKeyGetsAPromptQuietAnswer) {
  EXPECT_THAT(Output(Launch(1, R"sh(
    init
    ask create_kvs || echo "unknown $(field rc)"
    get nobody-put-this || echo miss
    put k v && fence && get k
    finalize)sh")),
              ElementsAre("miss", "unknown -1", "v"));
}

TEST_P(ProtocolTest, InitMayBeRepeated) {
  EXPECT_THAT(Output(Launch(2, R"sh(
    init && put k$rank first && init && fence && finalize
    init && get k$((1 - rank)) && fence && finalize)sh")),
              ElementsAre("first", "first"));
}

TEST_P(ProtocolTest, RanksThatStallOrNeverReadHoldUpNobody) {
  EXPECT_THAT(Output(Launch(6, R"sh(
    init
    done=~/done.$PMI_JOBID
    wait_for() { until [[ -e $1 ]]; do sleep 0.05; done; }
    case $rank in
      0) encode finalize; raw "${request:0:9}"; wait_for "$done"; raw "${request:9}"; receive ;;
      2) encode job-getid
         for i in {1..14}; do request+=$request; done
         timeout 1 bash -c 'while printf %s "$(<$0)"; do :; done' <(echo "$request") >&$PMI_FD
         touch "$done.flood"; wait_for "$done"; exit ;;
      4) wait_for "$done.flood"
         publish name port && lookup name
         awk '/VmRSS/ { print ($2 < 64 * 1024 ? "small" : $2) }' /proc/$PPID/status
         touch "$done"; finalize ;;
      *) finalize ;;
    esac)sh",
                            {"WIREUP_END_ON_EARLY_EXIT=no"})),
              ElementsAre("port", "small"));
}

TEST_P(ProtocolTest, NamesAreSharedAndMistakesAreErrors) {
  EXPECT_THAT(Output(Launch(2, R"sh(
    init
    if ((rank == 0)); then
      lookup service || echo "not yet"
      publish service 'tag#0$port#1$'
    fi
    fence
    if ((rank == 1)); then
      publish service other || echo twice
      lookup service
      unpublish service
      unpublish service || echo gone
    fi
    finalize)sh")),
              ElementsAre("gone", "not yet", "tag#0$port#1$", "twice"));
}

TEST_P(ProtocolTest, TheUniverseIsTheAllocationAndTheMappingIsThePlacement) {
  EXPECT_THAT(
      Output(Launch(3, "init; ((rank)) || { universe; mapping; appnum; }; finalize")),
      ElementsAre(GetParam().is_srun ? "(vector,(0,2,1),(0,1,1))" : "(vector,(0,1,3))", "0", "16"));
}

TEST_P(ProtocolTest, ATaskInheritsItsOwnDescriptorAndNoSecret) {
  EXPECT_THAT(Output(Launch(4, R"sh(
    for fd in /proc/$$/fd/*; do
      case ${fd##*/} in 0 | 1 | 2 | 255 | $PMI_FD) ;; *) readlink "$fd" ;; esac
    done
    env | grep ^WIREUP_ | cut -d= -f1)sh")),
              testing::AllOf(testing::SizeIs(4), testing::Each("WIREUP_VERSION")));
}

TEST_P(ProtocolTest, TheTraceShowsTheConversation) {
  const cluster::Result result =
      Launch(2, "init; put k$rank $'v\\e'; fence; finalize", {"WIREUP_TRACE=1"});
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(Messages(result), Contains(MatchesRegex(Who(1) + " -> .*key=k1.value=v\\\\x1b.*")));
  EXPECT_THAT(Messages(result), Contains(MatchesRegex(Who(1) + " <- .*cmd=finalize.*")));
}

TEST_P(ProtocolTest, ABadSettingIsNamed) {
  const cluster::Result result = Launch(1, "echo ran", {"WIREUP_FENCE_TIMEOUT=soon"});
  EXPECT_FALSE(result.ok());
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(Messages(result), ElementsAre(HasSubstr("WIREUP_FENCE_TIMEOUT=soon")));
}

TEST_P(Pmi1Test, GroupBarriersAreAnOption) {
  const std::string script = R"sh(
    greet; ((rank)) || echo "1.$(field pmi_subversion)"
    put k$rank v$rank
    if ((rank == 0 || rank == 3)) && ask barrier_in group=0,3:9; then
      echo "tag $(field tag) $(get k$((3 - rank)))"
    fi
    fence; finalize)sh";
  EXPECT_THAT(Output(Launch(4, script)), ElementsAre("1.1"));
  EXPECT_THAT(Output(Launch(4, script, {"WIREUP_GROUP_BARRIERS=yes"})),
              ElementsAre("1.2", "tag 9 v0", "tag 9 v3"));
}

TEST_P(Pmi2Test, EveryClientsDialectIsServed) {
  EXPECT_THAT(Output(Launch(1, R"sh(
    greet
    raw '    23cmd=fullinit;pmirank=0;'; receive && echo "size $(field size)"
    raw $'20    cmd=job-getid;\x01junk\xff'; receive && echo "junk tail"
    ask kvs-fence thrid=0x7f00 && echo "thrid $(field thrid)"
    finalize)sh")),
              ElementsAre("junk tail", "size 1", "thrid 0x7f00"));
}

TEST_P(Pmi2Test, JobAndNodeAttributesAreAnswered) {
  EXPECT_THAT(Output(Launch(3, R"sh(
    init
    if ((rank == 0)); then
      echo "verbose $(field pmiverbose)"
      ask info-getnodeattr key=late wait=FALSE && echo "late $(field found)"
      attribute PMI_netinfo_of_task
      attribute unknown || echo "unknown $(field found)"
      fence
      ask info-getnodeattr key=late wait=TRUE && field value
    else
      fence; sleep 0.1; ask info-putnodeattr key=late "value=from $node"
    fi
    finalize)sh",
                            {"PMI_DEBUG=1"})),
              ElementsAre(HasSubstr("(" + NodeOf(0) + ",(eth0,IP_V4,10.1.0."), "from " + NodeOf(0),
                          "late FALSE", "unknown FALSE", "verbose TRUE"));
}

TEST_P(Pmi2Test, TheRingGivesEachRankAPlaceAndItsNeighbours) {
  EXPECT_THAT(Output(Launch(5, R"sh(
    init
    for round in 1 2; do
      ask ring ring-count=1 ring-left=$rank.$round ring-right=$rank.$round
      place=$(field ring-count) left=$(field ring-left) right=$(field ring-right)
      put at$place $rank.$round; fence
      [[ $(get at$(((place + 4) % 5))) == "$left" && $(get at$(((place + 1) % 5))) == "$right" ]] || exit 1
    done
    echo $place; finalize)sh")),
              ElementsAre("0", "1", "2", "3", "4"));
}

}  // namespace
}  // namespace wireup::e2e
