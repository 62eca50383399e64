// Built by try_packages.sh with the distribution's mpicc. Prints who served a checked collective.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  const int one = 1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%d ranks, %s\n", ranks, getenv("WIREUP_VERSION") ? "Wireup" : "stock");
  return MPI_Finalize();
}
